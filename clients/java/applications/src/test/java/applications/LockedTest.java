package applications;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.Serializable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Flow;
import java.util.concurrent.SubmissionPublisher;
import java.util.function.Supplier;
import leasehold.Lease;
import leasehold.Leasehold;
import leasehold.LeaseholdException.Held;
import leasehold.spring.Locked;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

@SuppressWarnings("serial")
class LockedTest {
  record Account(int id) {}

  interface Store<T> {
    @Locked("of-interface")
    String save(T item);
  }

  static class Base {
    @Locked("of-superclass")
    public String inherited() {
      return Lease.current().name();
    }

    @Locked("overridden")
    public String overridden() {
      return "";
    }
  }

  static class Service extends Base implements Store<String>, Serializable {
    @Override
    public String save(String item) {
      return Lease.current().name();
    }

    @Override
    public String overridden() {
      return Lease.current().name();
    }

    @Locked("account:#{#id}")
    public String byId(Object id) {
      return Lease.current().name();
    }

    @Locked("${tenant:main}:#{#p0.id()}")
    public String byField(Account account) {
      return Lease.current().name();
    }

    @Locked("nested")
    public long nested(Supplier<Long> inner) {
      return Lease.current().fence() - inner.get();
    }

    @Locked("future")
    public CompletableFuture<String> future(CompletableFuture<String> work) {
      return work;
    }

    @Locked("hidden")
    public Object hidden() {
      return new SubmissionPublisher<>();
    }

    @Async
    @Locked("async")
    public CompletableFuture<String> async() {
      return CompletableFuture.completedFuture(Lease.current().name());
    }

    @Transactional
    @Locked("transaction")
    public void transact(CompletableFuture<String> heldAfterTheCommit) {
      TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
        @Override
        public void afterCompletion(int status) {
          heldAfterTheCommit.complete(Lease.current().name());
        }
      });
    }
  }

  static class Reactive {
    @Locked("reactive")
    public Flow.Publisher<String> publish() {
      return null;
    }
  }

  static class Misspelt {
    @Locked("account:#{#acount}")
    public void pay(int account) {}
  }

  private static final ConfigurableApplicationContext CONTEXT = Application.start(Service.class);
  private final Service service = CONTEXT.getBean(Service.class);
  private final Leasehold locks = CONTEXT.getBean(Leasehold.class);

  @AfterAll
  static void stop() {
    CONTEXT.close();
  }

  @Test
  void aNameComesFromTheArguments() {
    assertThat(service.byId(7)).isEqualTo("account:7");
    assertThat(service.byId("#{1+1}${tenant}")).isEqualTo("account:#{1+1}${tenant}");
    assertThat(service.byField(new Account(9))).isEqualTo("main:9");
  }

  @Test
  void aNameWithAPartMissingIsAnError() {
    assertThatThrownBy(() -> service.byId(null)).hasMessageContaining("#{#id} is null or empty");
    assertThatThrownBy(() -> service.byId("")).hasMessageContaining("null or empty");
    assertThatThrownBy(() -> service.byId(new int[1])).hasMessageContaining("toString()");
    assertThatThrownBy(() -> Application.start(Misspelt.class)).hasStackTraceContaining("#acount");
  }

  @Test
  void anAnnotationCountsWhereverInTheHierarchyItStands() {
    Store<String> store = service;
    assertThat(store.save("")).isEqualTo(service.save("")).isEqualTo("of-interface");
    assertThat(service.inherited()).isEqualTo("of-superclass");
    assertThat(service.overridden()).isEqualTo("overridden");
  }

  @Test
  void aMethodReentersDuringItsOwnCallOnly() throws Exception {
    assertThat(service.nested(() -> service.nested(() -> 0L))).isZero();
    var work = new CompletableFuture<String>();
    var covered = service.future(work);
    assertThatThrownBy(() -> service.future(work)).isInstanceOf(Held.class);
    work.complete("result");
    assertThat(covered.get()).isEqualTo("result");
    assertThat(locks.status("future").held()).isFalse();
  }

  @Test
  void theLockIsOutsideTheTransactionAndInsideAnAsyncCall() throws Exception {
    var held = new CompletableFuture<String>();
    service.transact(held);
    assertThat(held).isCompletedWithValue("transaction");
    assertThat(service.async().get()).isEqualTo("async");
  }

  @Test
  void workThatWouldOutlastTheLockIsRefused() {
    assertThatThrownBy(service::hidden).hasMessageContaining("would outlast the lock");
    assertThatThrownBy(() -> Application.start(Reactive.class))
        .hasStackTraceContaining("would outlast the lock");
  }
}
