package leasehold;

/** A setting of the client is wrong. The message never shows a key. */
@SuppressWarnings("serial")
public final class BadSetting extends IllegalArgumentException {
  private final String setting;

  BadSetting(String setting, String why, Throwable cause) {
    super(why, cause);
    this.setting = setting;
  }

  /** One of {@code url}, {@code api-key}, {@code api-key-file} and {@code ca}. */
  public String setting() {
    return setting;
  }
}
