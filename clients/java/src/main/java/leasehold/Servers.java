package leasehold;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileInputStream;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import leasehold.LeaseholdException.Unavailable;

/** Sends each request to the server that last answered. Times are in milliseconds. */
final class Servers {
  static final long POLL = 5_000;
  static final long REPLY_TIMEOUT = 5_000;

  private static final ObjectMapper JSON = new ObjectMapper();

  final List<String> urls;
  private final String key;
  private final HttpClient http;
  private volatile int current;

  Servers(String url, String key, String ca) {
    this.urls = Arrays.stream(url.split("[\\s,]+"))
        .map(each -> (each.contains("://") ? each : "http://" + each).replaceAll("/+$", ""))
        .toList();
    this.key = key;
    var builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
        .connectTimeout(Duration.ofSeconds(2));
    this.http = (ca.isEmpty() ? builder : builder.sslContext(trusting(ca))).build();
  }

  static long now() {
    return System.nanoTime() / 1_000_000;
  }

  static String encode(String text) {
    return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
  }

  static long jitter(long most) {
    return most / 2 + ThreadLocalRandom.current().nextLong(most / 2 + 1);
  }

  private static SSLContext trusting(String ca) {
    try (var pem = new FileInputStream(ca)) {
      KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
      roots.load(null);
      for (var root : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
        roots.setCertificateEntry("root-" + roots.size(), root);
      }
      var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(roots);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);
      return context;
    } catch (IOException | GeneralSecurityException failure) {
      throw new IllegalArgumentException(ca + " is not a file of PEM certificates", failure);
    }
  }

  /** One try, a GET if there are no fields. If it goes unanswered, the next goes elsewhere. */
  JsonNode send(String path, Map<String, Object> fields, long timeout) throws InterruptedException {
    int at = current;
    var request = HttpRequest.newBuilder(URI.create(urls.get(at) + path));
    if (!key.isEmpty()) {
      request.header("Authorization", "Bearer " + key);
    }
    if (fields != null) {
      request.header("Content-Type", "application/json")
          .POST(HttpRequest.BodyPublishers.ofString(JSON.valueToTree(fields).toString()));
    }
    Future<HttpResponse<String>> pending =
        http.sendAsync(request.build(), HttpResponse.BodyHandlers.ofString());
    LeaseholdException error;
    try {
      var response = pending.get(timeout, TimeUnit.MILLISECONDS);
      JsonNode reply = JSON.readTree(response.body());
      if (response.statusCode() == 200 && reply.isObject()) {
        return reply;
      }
      String detail = reply.path("detail").asText("the reply is not Leasehold's");
      error = LeaseholdException.of(response.statusCode(), reply.path("code").asText(), detail);
    } catch (IOException | ExecutionException | TimeoutException failure) {
      error = new Unavailable(urls.get(at) + ": " + failure);
    } finally {
      pending.cancel(true);
    }
    if (error instanceof Unavailable) {
      current = (at + 1) % urls.size();
    }
    throw error;
  }

  /** False when it is time to give up. Every server gets a try before that, or before a pause. */
  boolean backOff(int failures, long until) throws InterruptedException {
    if (failures >= urls.size() && now() >= until) {
      return false;
    } else if (failures % urls.size() == 0) {
      Thread.sleep(jitter(Math.min(50L * failures, 500)));
    }
    return true;
  }
}
