package leasehold;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;

/** Who holds a lock, the first hundred of them, and how many wait for it. */
public record Status(String name, boolean held, List<Holder> holders, int waiting, String version) {
  /** A lease as others see it. The owner and the note may be null. */
  public record Holder(String owner, String note, long fence, String state) {}

  static Status of(JsonNode reply) {
    return new Status(reply.path("name").asText(), reply.path("held").asBoolean(),
        holdersIn(reply), reply.path("waiting").asInt(), reply.path("version").asText());
  }

  static List<Holder> holdersIn(JsonNode reply) {
    List<Holder> holders = new ArrayList<>();
    for (JsonNode each : reply.path("holders")) {
      holders.add(new Holder(each.path("owner").textValue(), each.path("note").textValue(),
          each.path("fence").asLong(), each.path("state").asText()));
    }
    return List.copyOf(holders);
  }
}
