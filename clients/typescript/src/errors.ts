/** A lease as others see it. */
export interface Holder {
  owner: string | null;
  note: string | null;
  fence: number;
  /** `active`, `revoked` or `min_hold`. */
  state: string;
}

/** A server's refusal, with whatever further fields its code carries. */
export interface Problem {
  code: string;
  detail: string;
  name?: string;
  holders?: Holder[];
  [field: string]: unknown;
}

// Each has its name as text, because a minifier renames classes.
export class LeaseholdError extends Error {
  override name = "LeaseholdError";

  constructor(
    message: string,
    readonly problem?: Problem,
    /** The lock's name. */
    readonly lock?: string,
  ) {
    super(message);
  }
}

/** Someone else has the lock, and the wait has run out. */
export class Held extends LeaseholdError {
  override name = "Held";

  get holders(): Holder[] {
    return this.problem?.holders ?? [];
  }
}
/** The once ID is done or cancelled. */
export class AlreadyDone extends LeaseholdError {
  override name = "AlreadyDone";
}
/** The once ID has been granted as often as `attempts` allows. */
export class AttemptsSpent extends LeaseholdError {
  override name = "AttemptsSpent";
}
/** An operator has paused the lock. The message has the reason. */
export class Paused extends LeaseholdError {
  override name = "Paused";
}
/** The lease ended before the work did, so someone else may have held the lock too. */
export class Lost extends LeaseholdError {
  override name = "Lost";
}
/** No server could say yes or no. */
export class Unavailable extends LeaseholdError {
  override name = "Unavailable";
}
/** The key is missing, unknown, or lacks the role or the prefix. */
export class NotAllowed extends LeaseholdError {
  override name = "NotAllowed";
}
