package leasehold;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import java.io.FileInputStream;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodySubscribers;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import leasehold.LeaseholdException.Unavailable;

/** Sends each request to the server that last answered. Times are in milliseconds. */
final class Servers {
  static final long POLL = 5_000;
  static final long REPLY_TIMEOUT = 5_000;
  /** An outage is retried for this long at least. */
  static final long PERSISTENCE = 3_000;
  static final int MOST_LEASES = 100;
  /** A server closes a connection after a request of over 8 KiB. */
  static final int MOST_BYTES = 7_000;
  private static final long REDIAL_EVERY = 10_000;
  static final JsonNode NOTHING = MissingNode.getInstance();

  private static final Pattern NOT_IN_A_KEY = Pattern.compile("[^ -~]");
  private static final ObjectMapper JSON = new ObjectMapper();

  final List<String> urls;
  /** For the release that follows a stage, and whatever its caller has put after that. */
  final Executor endings = Executors.newCachedThreadPool(daemons("leasehold-ending"));
  final ScheduledThreadPoolExecutor timers = threads("leasehold-timer", 1);
  final Batcher batcher = new Batcher(this);
  private final String keyFile;
  private final HttpClient.Builder builder;
  private volatile HttpClient http;
  private long dialled = now();
  private volatile String key;
  private volatile int current;

  Servers(String url, String key, String keyFile, String ca) {
    this.urls = Arrays.stream(url.split("[\\s,]+")).filter(each -> !each.isEmpty())
        .map(Servers::checked).toList();
    if (urls.isEmpty()) {
      throw new BadSetting("url", "it names no server", null);
    }
    this.key = key;
    this.keyFile = key.isEmpty() ? keyFile : "";
    if (!this.keyFile.isEmpty() && currentKey().isEmpty()) {
      throw new BadSetting("api-key-file", keyFile + " is not a readable file with a key", null);
    } else if (NOT_IN_A_KEY.matcher(this.key).find()) {
      throw new BadSetting(key.isEmpty() ? "api-key-file" : "api-key",
          "the key has a line ending or another character that no key has", null);
    }
    this.builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
        .connectTimeout(Duration.ofSeconds(2));
    if (urls.stream().allMatch(each -> each.matches(
        "\\w+://(localhost|127(\\.\\d+){3}|\\[::1])([:/].*)?"))) {
      builder.proxy(HttpClient.Builder.NO_PROXY);
    }
    this.http = (ca.isEmpty() ? builder : builder.sslContext(trusting(ca))).build();
  }

  private static String checked(String given) {
    String url = (given.contains("://") ? given : "http://" + given).replaceAll("/+$", "");
    try {
      HttpRequest.newBuilder(URI.create(url));
      return url;
    } catch (IllegalArgumentException wrong) {
      throw new BadSetting("url", "a server's URL must be like http://HOST:7420", wrong);
    }
  }

  private static ThreadFactory daemons(String name) {
    return work -> {
      Thread thread = new Thread(work, name);
      thread.setDaemon(true);
      return thread;
    };
  }

  /** They end when they have had nothing to do for a while. */
  static ScheduledThreadPoolExecutor threads(String name, int count) {
    var threads = new ScheduledThreadPoolExecutor(count, daemons(name));
    threads.setRemoveOnCancelPolicy(true);
    threads.setKeepAliveTime(1, TimeUnit.MINUTES);
    threads.allowCoreThreadTimeOut(true);
    return threads;
  }

  static String lockPath(String name) {
    return "/v1/locks/" + encode(name);
  }

  static long now() {
    return System.nanoTime() / 1_000_000;
  }

  static String encode(String text) {
    return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
  }

  static String toJson(Map<String, ?> fields) {
    try {
      return JSON.writeValueAsString(fields);
    } catch (JsonProcessingException impossible) {
      throw new IllegalArgumentException(impossible);
    }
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
      if (roots.size() == 0) {
        throw new IOException("it is empty");
      }
      var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(roots);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);
      return context;
    } catch (IOException | GeneralSecurityException failure) {
      throw new BadSetting("ca", ca + " is not a file of PEM certificates", failure);
    }
  }

  /** While the key's file is being replaced, the last key serves. */
  private String currentKey() {
    try {
      String read = keyFile.isEmpty() ? "" : Files.readString(Path.of(keyFile)).strip();
      key = read.isEmpty() ? key : read.replace("\ufeff", "");
      return key;
    } catch (IOException missing) {
      return key;
    }
  }

  /**
   * One try about this lock, a GET if there are no fields. If it goes unanswered, the next goes
   * elsewhere. It fails only with a {@link LeaseholdException}.
   */
  CompletableFuture<JsonNode> send(String name, String path, Map<String, ?> fields, long timeout) {
    int at = current;
    var request = HttpRequest.newBuilder(URI.create(urls.get(at) + path));
    String bearer = currentKey();
    if (!bearer.isEmpty()) {
      request.header("Authorization", "Bearer " + NOT_IN_A_KEY.matcher(bearer).replaceAll("?"));
    }
    if (fields != null) {
      request.header("Content-Type", "application/json")
          .POST(HttpRequest.BodyPublishers.ofString(toJson(fields)));
    }
    var outcome = new CompletableFuture<Object>();
    // The reply is taken from the body, because the client's own future completes on the common
    // pool, which the application can fill.
    var pending = http.sendAsync(request.build(), response -> {
      var body = BodySubscribers.ofByteArray();
      body.getBody().thenAccept(it -> outcome.complete(read(name, response.statusCode(), it)));
      return body;
    });
    pending.exceptionally(failure -> {
      outcome.complete(new Unavailable(name, urls.get(at) + ": " + failure.getCause()));
      return null;
    });
    var timer = timers.schedule(() -> {
      outcome.complete(new Unavailable(name, urls.get(at) + ": no reply in time"));
      pending.cancel(true);
    }, timeout, TimeUnit.MILLISECONDS);
    var reply = new CompletableFuture<JsonNode>();
    outcome.thenAccept(ended -> {
      timer.cancel(false);
      if (ended instanceof Unavailable) {
        moveOn(at);
      }
      if (ended instanceof LeaseholdException error) {
        reply.completeExceptionally(error);
      } else {
        reply.complete((JsonNode) ended);
      }
    });
    return reply;
  }

  /** Every server gets a try, and an outage is retried until then. */
  JsonNode get(String name, String path, long until) throws InterruptedException {
    for (int failures = 1; ; failures++) {
      try {
        return await(send(name, path, null, REPLY_TIMEOUT + (path.contains("?") ? POLL : 0)));
      } catch (Unavailable outage) {
        if (!backOff(failures, until)) {
          throw outage;
        }
      }
    }
  }

  int current() {
    return current;
  }

  /**
   * Sends later requests to the server after this one. A name may also have moved while its old
   * address goes on refusing. Only a new client makes new connections, and so looks it up again.
   */
  synchronized void moveOn(int from) {
    current = (from + 1) % urls.size();
    if (now() - dialled >= REDIAL_EVERY) {
      dialled = now();
      http = builder.build();
    }
  }

  /** The reply, or the exception that it stands for. */
  private static Object read(String name, int status, byte[] body) {
    try {
      JsonNode reply = JSON.readTree(body);
      return status == 200 && reply.isObject() ? reply : LeaseholdException.of(name, status, reply);
    } catch (IOException notJson) {
      return LeaseholdException.of(name, status, NOTHING);
    }
  }

  /** An interrupt leaves the request running. */
  static JsonNode await(CompletableFuture<JsonNode> reply) throws InterruptedException {
    try {
      return reply.get();
    } catch (ExecutionException failed) {
      throw (LeaseholdException) failed.getCause().fillInStackTrace();
    }
  }

  static JsonNode join(CompletableFuture<JsonNode> reply) {
    try {
      return reply.join();
    } catch (CompletionException failed) {
      throw (LeaseholdException) failed.getCause().fillInStackTrace();
    }
  }

  /** Negative when it is time to give up. Every server gets a try before that, or a pause. */
  long pauseAfter(int failures, long until) {
    if (failures >= urls.size() && now() >= until) {
      return -1;
    }
    return failures % urls.size() == 0 ? jitter(Math.min(50L * failures, 500)) : 0;
  }

  /** False when it is time to give up. */
  boolean backOff(int failures, long until) throws InterruptedException {
    long pause = pauseAfter(failures, until);
    Thread.sleep(Math.max(pause, 0));
    return pause >= 0;
  }
}
