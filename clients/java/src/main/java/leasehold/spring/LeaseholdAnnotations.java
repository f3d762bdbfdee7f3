package leasehold.spring;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.TimeZone;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.Options;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.framework.autoproxy.AbstractBeanFactoryAwareAdvisingPostProcessor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.ComposablePointcut;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.aop.support.annotation.AnnotationMatchingPointcut;
import org.springframework.context.EmbeddedValueResolverAware;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.scheduling.support.CronTrigger;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.StringValueResolver;

/** The bean that makes {@link RunOnce} and {@link Locked} work. Declare it in a static method. */
@SuppressWarnings("serial")
public final class LeaseholdAnnotations extends AbstractBeanFactoryAwareAdvisingPostProcessor
    implements EmbeddedValueResolverAware {
  private final transient Leasehold locks;
  private transient StringValueResolver placeholders;

  /** It wraps beans before Spring schedules their methods, and outside their transactions. */
  public LeaseholdAnnotations(Leasehold locks) {
    this.locks = locks;
    var runs = AnnotationMatchingPointcut.forMethodAnnotation(RunOnce.class);
    var locked = AnnotationMatchingPointcut.forMethodAnnotation(Locked.class);
    MethodInterceptor guard = this::guard;
    this.advisor = new DefaultPointcutAdvisor(new ComposablePointcut(runs).union(locked), guard);
    setBeforeExistingAdvisors(true);
    setOrder(LOWEST_PRECEDENCE - 1);
  }

  @Override
  public void setEmbeddedValueResolver(StringValueResolver resolver) {
    this.placeholders = resolver;
  }

  /** Refuses at start what no proxy could guard, or what names no occasion. */
  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    ReflectionUtils.doWithMethods(AopProxyUtils.ultimateTargetClass(bean), method -> {
      boolean isRun = method.isAnnotationPresent(RunOnce.class);
      int unguardable = Modifier.PRIVATE | Modifier.FINAL | Modifier.STATIC;
      if ((isRun || method.isAnnotationPresent(Locked.class))
          && (method.getModifiers() & unguardable) != 0) {
        throw new IllegalStateException(method + " must not be private, final or static");
      } else if (isRun && cronOf(method).isEmpty()) {
        throw new IllegalStateException("@RunOnce needs one @Scheduled with a cron: " + method);
      }
    });
    return super.postProcessAfterInitialization(bean, name);
  }

  private String cronOf(Method method) {
    Scheduled scheduled = AnnotationUtils.findAnnotation(method, Scheduled.class);
    return scheduled == null ? "" : placeholders.resolveStringValue(scheduled.cron());
  }

  private Object guard(MethodInvocation call) throws Throwable {
    Class<?> type = AopProxyUtils.ultimateTargetClass(call.getThis());
    Method method = AopUtils.getMostSpecificMethod(call.getMethod(), type);
    RunOnce run = AnnotationUtils.findAnnotation(method, RunOnce.class);
    if (run == null) {
      return locked(call, method);
    }
    String zone = placeholders.resolveStringValue(
        AnnotationUtils.findAnnotation(method, Scheduled.class).zone());
    var cron = new CronTrigger(cronOf(method),
        TimeZone.getTimeZone(zone.isEmpty() ? ZoneId.systemDefault() : ZoneId.of(zone)));
    Occasion occasion = Occasion.meant(cron, Instant.now());
    Options terms = occasion.terms(Instant.now()).ttl(Duration.ofSeconds(run.ttlSeconds()));
    boolean[] ran = {false};
    try {
      locks.once(run.attempts() > 0 ? terms.attempts(run.attempts()) : terms,
          placeholders.resolveStringValue(run.value()), occasion.at().toString(), lease -> {
            ran[0] = true;
            locked(call, method);
          });
    } catch (LeaseholdException.Held | LeaseholdException.AttemptsSpent othersHadIt) {
      if (ran[0]) {
        throw othersHadIt;
      }
    }
    return null;
  }

  @SuppressWarnings("try")
  private Object locked(MethodInvocation call, Method method) throws Throwable {
    Locked lock = AnnotationUtils.findAnnotation(method, Locked.class);
    if (lock == null) {
      return call.proceed();
    }
    Options terms = Options.waiting(Duration.ofSeconds(lock.waitSeconds()))
        .ttl(Duration.ofSeconds(lock.ttlSeconds()));
    try (Lease lease = locks.lock(terms, placeholders.resolveStringValue(lock.value()))) {
      return call.proceed();
    }
  }
}
