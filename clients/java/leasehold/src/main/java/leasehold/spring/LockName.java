package leasehold.spring;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.expression.Expression;
import org.springframework.expression.ParserContext;
import org.springframework.expression.common.CompositeStringExpression;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.VariableReference;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.util.ClassUtils;

/** A lock's name, with properties as {@code ${key}} and arguments as {@code #{#id}}. */
record LockName(Method method, List<Expression> parts, ConfigurableBeanFactory beans) {
  private static final ParameterNameDiscoverer PARAMETERS = new DefaultParameterNameDiscoverer();

  /** Refuses a variable that is none of the method's parameters. */
  static LockName of(String text, Method method, ConfigurableBeanFactory beans) {
    Expression whole = new SpelExpressionParser()
        .parseExpression(beans.resolveEmbeddedValue(text), ParserContext.TEMPLATE_EXPRESSION);
    var parts = whole instanceof CompositeStringExpression several
        ? List.of(several.getExpressions()) : List.of(whole);
    if (whole.getExpressionString().isBlank()) {
      throw new IllegalStateException("the lock of " + method + " has no name");
    }
    List<String> known = new ArrayList<>(List.of("this", "root"));
    String[] names = PARAMETERS.getParameterNames(method);
    known.addAll(names == null ? List.of() : Arrays.asList(names));
    for (int at = 0; at < method.getParameterCount(); at++) {
      known.addAll(List.of("a" + at, "p" + at));
    }
    for (Expression part : parts) {
      if (part instanceof SpelExpression spel) {
        checkVariables(spel.getAST(), known, method);
      }
    }
    return new LockName(method, parts, beans);
  }

  private static void checkVariables(SpelNode node, List<String> known, Method method) {
    if (node instanceof VariableReference && !known.contains(node.toStringAST().substring(1))) {
      throw new IllegalStateException("the lock's name has " + node.toStringAST()
          + ", which is no parameter of " + method
          + ". Check its spelling, and compile with -parameters or write #p0");
    }
    for (int at = 0; at < node.getChildCount(); at++) {
      checkVariables(node.getChild(at), known, method);
    }
  }

  /** Throws rather than give a name that other calls would share, or other JVMs would not. */
  String with(Object target, Object[] arguments) {
    var context = new MethodBasedEvaluationContext(target, method, arguments, PARAMETERS);
    context.setBeanResolver(new BeanFactoryResolver(beans));
    StringBuilder name = new StringBuilder();
    for (Expression part : parts) {
      Object value = part.getValue(context);
      String why = value == null || value.toString().isEmpty() ? "is null or empty"
          : ClassUtils.getMethod(value.getClass(), "toString").getDeclaringClass() == Object.class
          ? "has no toString() of its own, so it would differ between JVMs" : null;
      if (why != null) {
        throw new IllegalArgumentException(
            "in the lock's name for " + method + ", #{" + part.getExpressionString() + "} " + why);
      }
      name.append(value);
    }
    return name.toString();
  }
}
