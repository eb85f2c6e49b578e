// What the Sampling Settings page and the extension say to each other.

import type { Machine } from "../program/machine";
import type { Settings } from "./settings";

export type FromPage =
  { type: "changed"; settings: Settings } | { type: "ready" | "browse" | "record" | "cancel" | "describe" | "check" };

export type ToPage =
  | { type: "settings"; settings: Settings; program: string; isWindows: boolean }
  | { type: "amended"; change: Partial<Settings> }
  | { type: "machine"; machine: Machine }
  | { type: "machineError"; message: string }
  | { type: "status"; status: Status };

export interface Status {
  isRunning: boolean;
  error?: string;
}
