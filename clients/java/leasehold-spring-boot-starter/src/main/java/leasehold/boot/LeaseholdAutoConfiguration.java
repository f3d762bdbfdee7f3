package leasehold.boot;

import leasehold.BadSetting;
import leasehold.Leasehold;
import leasehold.LeaseholdException;
import leasehold.spring.LeaseholdAnnotations;
import net.javacrumbs.shedlock.core.LockProvider;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.Lazy;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.util.CollectionUtils;
import org.springframework.util.StringUtils;

/** Gives the client, the annotations and the adapters. A bean of your own replaces any of them. */
@AutoConfiguration
@EnableConfigurationProperties(LeaseholdProperties.class)
@Import({HealthOnBoot3.class, HealthOnBoot4.class})
public class LeaseholdAutoConfiguration {
  /** A key that is refused stops the application. An outage does not. */
  @Bean
  @Lazy(false)
  @ConditionalOnMissingBean
  Leasehold leaseholdClient(LeaseholdProperties given) throws InterruptedException {
    boolean hasFile = StringUtils.hasText(given.apiKeyFile());
    if (CollectionUtils.isEmpty(given.url()) || String.join("", given.url()).isBlank()) {
      throw wrong("url", "give the servers' URLs, such as http://leasehold:7420");
    } else if (hasFile && StringUtils.hasText(given.apiKey())) {
      throw wrong("api-key-file", "give either this or leasehold.api-key");
    }
    Leasehold locks;
    try {
      String urls = String.join(",", given.url());
      locks = new Leasehold(urls, given.apiKey(), given.apiKeyFile(), given.ca(), null);
    } catch (BadSetting bad) {
      throw wrong(bad.setting(), bad.getMessage());
    }
    try {
      locks.ping();
    } catch (LeaseholdException.NotAllowed refused) {
      throw wrong(hasFile ? "api-key-file" : "api-key", refused.getMessage());
    } catch (LeaseholdException.Unavailable outage) {
      LogFactory.getLog(Leasehold.class)
          .warn("No server at leasehold.url is ready yet: " + outage.getMessage());
    } catch (LeaseholdException other) {
      throw wrong("url", other.getMessage());
    }
    return locks;
  }

  /** It is not Boot's own exception for a bad value, whose report would show a key. */
  private static RuntimeException wrong(String setting, String why) {
    return new IllegalArgumentException("The property leasehold." + setting + " is wrong: " + why);
  }

  @Bean
  @ConditionalOnMissingBean
  static LeaseholdAnnotations leaseholdAnnotations(ObjectProvider<Leasehold> locks) {
    return LeaseholdAnnotations.lazily(locks::getObject);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockProvider.class)
  static class ForShedLock {
    @Bean
    @ConditionalOnMissingBean(LockProvider.class)
    LeaseholdLockProvider leaseholdLockProvider(Leasehold locks) {
      return new LeaseholdLockProvider(locks);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(LockRegistry.class)
  static class ForSpringIntegration {
    @Bean
    @ConditionalOnMissingBean(LockRegistry.class)
    LeaseholdLockRegistry leaseholdLockRegistry(Leasehold locks) {
      return new LeaseholdLockRegistry(locks);
    }
  }
}
