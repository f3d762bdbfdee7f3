package leasehold.spring;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.function.Supplier;
import leasehold.Leasehold;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.framework.autoproxy.AbstractBeanFactoryAwareAdvisingPostProcessor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.context.ApplicationListener;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * The bean that makes {@link RunOnce} and {@link Locked} work. Without the Spring Boot starter,
 * declare it in a static method.
 */
@SuppressWarnings("serial")
public final class LeaseholdAnnotations extends AbstractBeanFactoryAwareAdvisingPostProcessor
    implements ApplicationContextAware, ApplicationListener<ContextClosedEvent> {
  private final transient Guard guard;
  private transient ApplicationContext context;

  /** It wraps beans before Spring schedules their methods, and outside their transactions. */
  public LeaseholdAnnotations(Leasehold locks) {
    this(new Guard(() -> locks));
  }

  private LeaseholdAnnotations(Guard guard) {
    this.guard = guard;
    this.advisor = new DefaultPointcutAdvisor(new StaticMethodMatcherPointcut() {
      @Override
      public boolean matches(Method method, Class<?> type) {
        return Guarded.isAnnotated(AopUtils.getMostSpecificMethod(method, type));
      }
    }, guard);
    setBeforeExistingAdvisors(true);
    setOrder(LOWEST_PRECEDENCE - 1);
  }

  /** For a client that is a bean itself, and so is made after this one. */
  public static LeaseholdAnnotations lazily(Supplier<Leasehold> locks) {
    return new LeaseholdAnnotations(new Guard(SingletonSupplier.of(locks)));
  }

  @Override
  public void setBeanFactory(BeanFactory beans) {
    super.setBeanFactory(beans);
    guard.beans = (ConfigurableBeanFactory) beans;
  }

  @Override
  public void setApplicationContext(ApplicationContext own) {
    this.context = own;
  }

  @Override
  public void onApplicationEvent(ContextClosedEvent closed) {
    if (closed.getApplicationContext() == context) {
      guard.stop();
    }
  }

  /** Refuses at start what no proxy could guard, or what names no occasion. */
  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
    ReflectionUtils.doWithMethods(type, it -> guard.guarded(it, type), Guarded::isAnnotated);
    return super.postProcessAfterInitialization(bean, name);
  }

  /** A proxy of the class, as Spring Boot makes, can be injected and called as the bean can. */
  @Override
  protected ProxyFactory prepareProxyFactory(Object bean, String name) {
    ProxyFactory factory = super.prepareProxyFactory(bean, name);
    if (!Modifier.isFinal(bean.getClass().getModifiers())) {
      factory.setProxyTargetClass(true);
    }
    return factory;
  }
}
