package leasehold.boot;

import leasehold.Leasehold;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The health indicator, whose classes are in another package on Boot 4. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(HealthIndicator.class)
@ConditionalOnBooleanProperty(name = "management.health.leasehold.enabled", matchIfMissing = true)
class HealthOnBoot3 {
  @Bean
  @ConditionalOnMissingBean(name = "leaseholdHealthIndicator")
  HealthIndicator leaseholdHealthIndicator(Leasehold locks) {
    return () -> Trouble.of(locks)
        .map(why -> Health.down().withDetail("error", why)).orElseGet(Health::up).build();
  }
}
