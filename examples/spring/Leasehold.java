package example;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.function.LongConsumer;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

/** Runs a job on one of several JVMs, through a Leasehold server. */
@Component
public class Leasehold {
  private static final int TRIES = 3;
  private static final Duration TIMEOUT = Duration.ofSeconds(5);

  private final HttpClient http =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).connectTimeout(TIMEOUT).build();
  private final ObjectMapper json = new ObjectMapper();

  @Value("${leasehold.url:http://127.0.0.1:7420}")
  private String url;

  @Value("${leasehold.api-key:}")
  private String key;

  /**
   * Runs the job with its fence, unless another JVM is running this occasion or has finished it.
   * Nothing renews the lease, so {@code atMost} must be longer than the job ever takes.
   *
   * @throws IOException if the server says neither yes nor no
   */
  public boolean runOnce(String name, String once, Duration atMost, LongConsumer job)
      throws IOException, InterruptedException {
    String token = UUID.randomUUID().toString();
    String owner = ManagementFactory.getRuntimeMXBean().getName();
    JsonNode lease = post(name, "acquire",
        Map.of("token", token, "once", once, "ttl_ms", atMost.toMillis(), "owner", owner));
    if (lease.has("code")) {
      return false;
    }
    String outcome = "failed";
    try {
      job.accept(lease.get("fence").asLong());
      outcome = "done";
    } finally {
      post(name, "release", Map.of("token", token, "outcome", outcome));
    }
    return true;
  }

  /** Returns a success, a 409 or a 410. The token makes it safe to send a request again. */
  private JsonNode post(String name, String action, Map<String, Object> fields)
      throws IOException, InterruptedException {
    String path = URLEncoder.encode(name, StandardCharsets.UTF_8).replace("+", "%20");
    HttpRequest.Builder request =
        HttpRequest.newBuilder(URI.create(url + "/v1/locks/" + path + "/" + action))
            .timeout(TIMEOUT)
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofByteArray(json.writeValueAsBytes(fields)));
    if (!key.isEmpty()) {
      request.header("Authorization", "Bearer " + key);
    }
    for (int tried = 1; ; tried++) {
      try {
        var response = http.send(request.build(), HttpResponse.BodyHandlers.ofString());
        int status = response.statusCode();
        if (status == 200 || status == 409 || status == 410) {
          return json.readTree(response.body());
        }
        throw new IOException(action + " of " + name + " got " + status + ": " + response.body());
      } catch (IOException failure) {
        if (tried == TRIES) {
          throw failure;
        }
        Thread.sleep(1000);
      }
    }
  }
}
