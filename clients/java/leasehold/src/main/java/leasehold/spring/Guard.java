package leasehold.spring;

import java.lang.reflect.Method;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.Options;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.apache.commons.logging.LogFactory;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/** Runs an annotated method under its lease. */
final class Guard implements MethodInterceptor {
  ConfigurableBeanFactory beans;
  private final Supplier<Leasehold> locks;
  private final Map<Method, Guarded> methods = new ConcurrentHashMap<>();
  /** Spring's scheduler has one thread unless it is given more, so standbys have their own. */
  private final ExecutorService standbys;

  Guard(Supplier<Leasehold> locks) {
    var threads = new CustomizableThreadFactory("leasehold-standby-");
    threads.setDaemon(true);
    this.locks = locks;
    this.standbys = Executors.newCachedThreadPool(threads);
  }

  void stop() {
    standbys.shutdownNow();
  }

  Guarded guarded(Method declared, Class<?> type) {
    Method method = AopUtils.getMostSpecificMethod(declared, type);
    // Resolving a schedule can create beans, which come through here themselves.
    if (!methods.containsKey(method)) {
      methods.putIfAbsent(method, Guarded.of(method, beans));
    }
    return methods.get(method);
  }

  @Override
  public Object invoke(MethodInvocation call) throws Throwable {
    Class<?> type = AopProxyUtils.ultimateTargetClass(call.getThis());
    Guarded guarded = guarded(call.getMethod(), type);
    if (guarded.run() == null) {
      return locked(call, guarded);
    } else if (guarded.timetable() == null) {
      throw new IllegalStateException("the schedule of " + guarded.method() + " is switched off");
    }
    Occasion occasion = guarded.timetable().meant(Instant.now());
    Lease lease;
    try {
      lease = take(call, guarded, occasion, Instant.now());
    } catch (LeaseholdException.Held | LeaseholdException.Unavailable notYet) {
      MethodInvocation later = ((ProxyMethodInvocation) call).invocableClone();
      if (!standbys.isShutdown()) {
        standbys.execute(() -> standBy(later, guarded, occasion));
      }
      return guarded.nothing();
    }
    return lease == null ? guarded.nothing() : under(lease, guarded, () -> locked(call, guarded));
  }

  private void standBy(MethodInvocation call, Guarded guarded, Occasion occasion) {
    Lease lease = null;
    try {
      lease = take(call, guarded, occasion, occasion.next());
      if (lease != null) {
        under(lease, guarded, () -> locked(call, guarded));
      }
    } catch (Throwable error) {
      boolean isUsual = error instanceof LeaseholdException.Held || standbys.isShutdown();
      if (lease != null || !isUsual) {
        LogFactory.getLog(Guard.class).error(occasion.at() + " of " + guarded.method(), error);
      }
    }
  }

  /** Null if there is nothing to run. */
  private Lease take(MethodInvocation call, Guarded guarded, Occasion occasion, Instant until)
      throws InterruptedException {
    RunOnce run = guarded.run();
    Options terms = occasion.terms(Instant.now(), until).ttl(Duration.ofSeconds(run.ttlSeconds()));
    try {
      return locks.get().lock(
          run.attempts() > 0 ? terms.attempts(run.attempts()) : terms.retryFailed(false),
          guarded.job().with(call.getThis(), call.getArguments()));
    } catch (LeaseholdException.AlreadyDone | LeaseholdException.Paused
        | LeaseholdException.AttemptsSpent closed) {
      return null;
    }
  }

  private Object locked(MethodInvocation call, Guarded guarded) throws Throwable {
    Locked lock = guarded.lock();
    if (lock == null) {
      return call.proceed();
    }
    Options terms = Options.waiting(Duration.ofSeconds(lock.waitSeconds()))
        .ttl(Duration.ofSeconds(lock.ttlSeconds()));
    // Its work would run beside its caller's.
    terms = guarded.returnsStage() && guarded.run() == null ? terms.asStranger() : terms;
    String name = guarded.name().with(call.getThis(), call.getArguments());
    return under(locks.get().lock(terms, name), guarded, call::proceed);
  }

  private interface Body {
    Object run() throws Throwable;
  }

  private static Object under(Lease lease, Guarded guarded, Body body) throws Throwable {
    Object[] returned = {null};
    lease.run(same -> {
      Object result = body.run();
      if (result instanceof CompletionStage<?> stage) {
        Object covered = lease.cover(stage);
        result = guarded.method().getReturnType().isInstance(covered) ? covered : result;
      } else if (result != null && !(result instanceof Future<?> done && done.isDone())) {
        guarded.refuseIfDeferred(result.getClass());
      }
      returned[0] = result;
    });
    return returned[0];
  }
}
