package leasehold.boot;

import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * How to reach the servers.
 *
 * @param url URL of a Leasehold server. Separate several with commas.
 * @param apiKey API key, if the servers ask for one.
 * @param apiKeyFile File that holds the API key. It is read for each request, so it can be rotated.
 * @param ca File of PEM certificates to trust, for servers with a private CA.
 */
@ConfigurationProperties(prefix = "leasehold", ignoreUnknownFields = false)
public record LeaseholdProperties(List<String> url, String apiKey, String apiKeyFile, String ca) {
  /** It leaves out the key. */
  @Override
  public String toString() {
    return "LeaseholdProperties[url=" + url + "]";
  }
}
