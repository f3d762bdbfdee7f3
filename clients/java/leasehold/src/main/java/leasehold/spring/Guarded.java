package leasehold.spring;

import static org.springframework.core.annotation.AnnotatedElementUtils.findMergedAnnotation;
import static org.springframework.core.annotation.AnnotatedElementUtils.hasAnnotation;

import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.beans.factory.config.EmbeddedValueResolver;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.util.StringValueResolver;

/** A method with its annotations, wherever in its hierarchy they stand. Either may be null. */
record Guarded(
    Method method, RunOnce run, LockName job, Timetable timetable, Locked lock, LockName name) {
  /** Their work is done after the method has returned, and nothing here can tell when. */
  private static final Set<String> DEFERRED = Set.of(
      "java.util.concurrent.Callable", "java.util.concurrent.Flow$Publisher",
      "java.util.concurrent.Future", "kotlin.coroutines.Continuation",
      "kotlinx.coroutines.flow.Flow", "org.reactivestreams.Publisher");
  private static final List<String> DEFERRED_PACKAGES = List.of(
      "io.reactivex.", "io.smallrye.mutiny.", "org.springframework.web.context.request.async.");

  /** Refuses what no proxy could guard, and a name or a schedule that cannot work. */
  static Guarded of(Method method, ConfigurableBeanFactory beans) {
    RunOnce run = findMergedAnnotation(method, RunOnce.class);
    Locked lock = findMergedAnnotation(method, Locked.class);
    Guarded guarded = new Guarded(method, run,
        run == null ? null : LockName.of(run.value(), method, beans),
        run == null ? null : timetableOf(method, new EmbeddedValueResolver(beans)), lock,
        lock == null ? null : LockName.of(lock.value(), method, beans));
    guarded.check();
    return guarded;
  }

  /** Null for a schedule that is switched off. */
  private static Timetable timetableOf(Method method, StringValueResolver placeholders) {
    Scheduled scheduled = findMergedAnnotation(method, Scheduled.class);
    if (scheduled == null) {
      throw new IllegalStateException("@RunOnce needs one @Scheduled: " + method);
    }
    try {
      return Scheduled.CRON_DISABLED.equals(placeholders.resolveStringValue(scheduled.cron()))
          ? null : Timetable.of(scheduled, placeholders);
    } catch (IllegalArgumentException wrong) {
      throw new IllegalStateException(
          "@RunOnce cannot use the @Scheduled of " + method + ": " + wrong.getMessage(), wrong);
    }
  }

  static boolean isAnnotated(Method method) {
    return hasAnnotation(method, RunOnce.class) || hasAnnotation(method, Locked.class);
  }

  boolean returnsStage() {
    return method.getReturnType() == CompletionStage.class
        || method.getReturnType() == CompletableFuture.class;
  }

  private void check() {
    if ((method.getModifiers() & (Modifier.PRIVATE | Modifier.FINAL | Modifier.STATIC)) != 0) {
      throw new IllegalStateException(method + " must not be private, final or static");
    }
    // Spring calls such a method on another thread, so the future that it returns is complete.
    boolean isAsync = method.getReturnType() == Future.class
        && (hasAnnotation(method, Async.class)
            || hasAnnotation(method.getDeclaringClass(), Async.class));
    if (!returnsStage() && !isAsync) {
      refuseIfDeferred(method.getReturnType());
    }
    for (Class<?> parameter : method.getParameterTypes()) {
      if (parameter.getName().equals("kotlin.coroutines.Continuation")) {
        refuseIfDeferred(parameter);
      }
    }
  }

  void refuseIfDeferred(Class<?> returned) {
    for (Deque<Class<?>> types = new ArrayDeque<>(List.of(returned)); !types.isEmpty(); ) {
      Class<?> type = types.pop();
      if (DEFERRED.contains(type.getName())
          || DEFERRED_PACKAGES.stream().anyMatch(type.getName()::startsWith)) {
        throw new IllegalStateException(method + " gives a " + returned.getSimpleName()
            + ", whose work would outlast the lock. Return a CompletableFuture, or wait inside");
      } else if (type.getSuperclass() != null) {
        types.add(type.getSuperclass());
      }
      types.addAll(List.of(type.getInterfaces()));
    }
  }

  /** What a call returns that did not run the method. */
  Object nothing() {
    Class<?> type = method.getReturnType();
    if (type.isPrimitive() && type != void.class) {
      return Array.get(Array.newInstance(type, 1), 0);
    }
    return returnsStage() ? CompletableFuture.completedFuture(null) : null;
  }
}
