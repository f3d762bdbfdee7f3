import { type Problem, Unavailable } from "./errors";
import { lockPath, MOST_BYTES, MOST_ITEMS, now, REPLY_TIMEOUT_MS, refusal, type Servers } from "./servers";

/** With so many requests in flight, further ones gather into a batch. */
const MOST_IN_FLIGHT = 2;
/** A request that takes longer than this holds up no others. */
const QUICK_MS = 20;
/** After an outage each request goes alone for this long, so that none waits for a dead shard. */
const ALONE_FOR_MS = 5000;

interface Request {
  name: string;
  action: string;
  fields: object;
  answer(reply: Promise<unknown>): void;
}

interface Result {
  lease?: object;
  released?: object;
  problem?: Problem & { status?: number };
}

/** @internal Lets acquires that do not wait, and releases, share requests when there are many at once. */
export class Batcher {
  private readonly queue: Request[] = [];
  private inFlight = 0;
  private aloneUntil = 0;

  constructor(readonly servers: Servers) {}

  /** Whether a request that is sent now is likely to share a batch. */
  isBusy(): boolean {
    return this.inFlight > 1 && now() >= this.aloneUntil;
  }

  /** One try. A request that finds few others in flight goes at once, by its own route. */
  async send<T>(name: string, action: string, fields: object): Promise<T> {
    try {
      return (await new Promise<unknown>((answer) => {
        this.queue.push({ name, action, fields, answer });
        this.dispatch();
      })) as T;
    } catch (error) {
      if (error instanceof Unavailable) this.aloneUntil = now() + ALONE_FOR_MS;
      throw error;
    }
  }

  private dispatch(): void {
    const isAlone = now() < this.aloneUntil;
    while (this.queue.length > 0 && (isAlone || this.inFlight < MOST_IN_FLIGHT)) {
      const batch = this.queue.splice(0, isAlone ? 1 : this.countThatFits());
      const replies = batch.length === 1 ? [this.sendAlone(batch[0])] : this.sendTogether(batch);
      for (const [at, request] of batch.entries()) request.answer(replies[at]);
      this.inFlight++;
      let timer: NodeJS.Timeout;
      const isSlow = new Promise((resolve) => {
        timer = setTimeout(resolve, QUICK_MS);
      });
      Promise.race([Promise.allSettled(replies), isSlow]).then(() => {
        clearTimeout(timer);
        this.inFlight--;
        this.dispatch();
      });
    }
  }

  private countThatFits(): number {
    let [count, size] = [0, 0];
    for (const request of this.queue.slice(0, MOST_ITEMS)) {
      size += JSON.stringify(request).length;
      if (count > 0 && size > MOST_BYTES) break;
      count++;
    }
    return count;
  }

  private async sendAlone({ name, action, fields }: Request): Promise<unknown> {
    return this.servers.send(name, `${lockPath(name)}/${action}`, fields, REPLY_TIMEOUT_MS);
  }

  private sendTogether(batch: Request[]): Promise<unknown>[] {
    const [server, requests] = [this.servers.current, batch.map(({ name, action, fields }) => ({ name, [action]: fields }))];
    const sent = this.servers.send<{ results?: Result[] }>("a batch", "/v1/batch", { requests }, REPLY_TIMEOUT_MS);
    const read = ({ name }: Request, { lease, released, problem }: Result = {}) => {
      if (lease ?? released) return lease ?? released;
      const error = refusal(name, problem?.status ?? 0, problem as Problem);
      if (error instanceof Unavailable) this.servers.moveOn(server);
      throw error;
    };
    // A batch that is refused has changed nothing, and each caller should get its own refusal.
    const fail = (request: Request, error: unknown) => {
      if (error instanceof Unavailable) throw new Unavailable(`${request.name}: ${error.message}`, undefined, request.name);
      return this.sendAlone(request);
    };
    return batch.map((request, at) => sent.then((reply) => read(request, reply?.results?.[at]), (error) => fail(request, error)));
  }
}
