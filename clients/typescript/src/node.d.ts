// The few parts of Node that this package uses, so that it builds with the compiler alone.

declare const process: { pid: number; env: Record<string, string | undefined> };

declare module "node:async_hooks" {
  export class AsyncLocalStorage<T> {
    getStore(): T | undefined;
    run<R>(store: T, callback: () => R): R;
  }
}
declare module "node:fs" {
  export function readFileSync(path: string, encoding: "utf8"): string;
}
declare module "node:os" {
  export function hostname(): string;
}
declare module "node:stream/consumers" {
  export function json(stream: unknown): Promise<unknown>;
}
declare module "node:timers/promises" {
  export function setTimeout(ms: number, value: undefined, options: { signal?: AbortSignal }): Promise<void>;
}
declare module "node:http" {
  export function request(
    url: string,
    options: { method: string; headers: Record<string, string>; ca?: string; signal: AbortSignal },
    onResponse: (response: { statusCode: number }) => void,
  ): { on(event: "error", listener: (error: Error) => void): { end(body?: string): void } };
}
declare module "node:https" {
  export { request } from "node:http";
}
