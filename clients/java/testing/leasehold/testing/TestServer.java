package leasehold.testing;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import leasehold.Leasehold;

/** A real server that keeps nothing. {@code cargo build} makes its binary. */
public final class TestServer implements AutoCloseable {
  private static final String BINARY = System.getProperty("server.binary");
  private static final String LISTENING = "listening on ";

  public final String url;
  private final Process process;

  /** Returns once it listens. */
  public TestServer(String... flags) {
    var command = new ArrayList<>(List.of(BINARY, "serve", "--memory", "--listen", "127.0.0.1:0"));
    command.addAll(List.of(flags));
    try {
      process = new ProcessBuilder(command).start();
    } catch (IOException missing) {
      throw new UncheckedIOException("run `cargo build` first, or give -DskipTests", missing);
    }
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
    var log = process.errorReader();
    String line = log.lines().filter(it -> it.contains(LISTENING)).findFirst().orElseThrow();
    url = line.split(LISTENING)[1].strip();
    Thread echo = new Thread(() -> log.lines().forEach(System.err::println));
    echo.setDaemon(true);
    echo.start();
  }

  public Leasehold client() {
    return new Leasehold(url, null, null, null);
  }

  /** Runs the command line against this server, and gives what it printed. */
  public String cli(String words) throws IOException, InterruptedException {
    var command = new ProcessBuilder((BINARY + " " + words).split(" "));
    command.environment().put("LEASEHOLD_URL", url);
    Process cli = command.start();
    String printed = new String(cli.getInputStream().readAllBytes());
    if (cli.waitFor() != 0) {
      throw new IllegalStateException(new String(cli.getErrorStream().readAllBytes()));
    }
    return printed;
  }

  @Override
  public void close() {
    process.toHandle().destroyForcibly();
    process.onExit().join();
  }
}
