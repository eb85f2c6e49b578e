// The fields of the Sampling Settings page.

import type { Machine } from "../program/machine";
import { DEFAULTS, MODES, type Settings } from "../recording/settings";
import { type Child, button, h, hint } from "./dom";
import { Picker } from "./picker";

type KeyOf<Value> = { [Key in keyof Settings]: Value extends Settings[Key] ? Key : never }[keyof Settings];
type Mode = Settings["mode"];

const MODE_LABELS: Record<Mode, string> = { sample: "Sample events", spe: "Arm SPE", count: "Count" };

export class Form {
  settings: Settings = structuredClone(DEFAULTS);
  readonly element: HTMLElement;
  /** Each brings one part of the page up to date with the settings. */
  private readonly updates: (() => void)[] = [];
  private readonly cores = h("datalist", { id: "cores" });
  private machine?: Machine;

  constructor(
    private readonly onChange: () => void,
    browse: () => void,
  ) {
    this.element = h("div", {}, this.target(browse), this.measurement(), this.run());
  }

  show(settings: Settings): void {
    this.settings = settings;
    this.update();
  }

  describe(machine: Machine): void {
    this.machine = machine;
    this.cores.replaceChildren(
      ...machine.cores.map((model, core) => h("option", { value: String(core) }, `Core ${core}: ${model}`)),
    );
    this.update();
  }

  private update(): void {
    for (const update of this.updates) update();
  }

  private change(change: Partial<Settings>): void {
    this.show({ ...this.settings, ...change });
    this.onChange();
  }

  private target(browse: () => void): HTMLElement {
    return section(
      "Target",
      row(this.text("executable", "Executable", "A path, or a name on PATH"), button("Browse…", browse)),
      this.text("arguments", "Arguments", "Quotes group words. Nothing is expanded"),
      this.text("pid", "Or attach to a process", "Its ID"),
    );
  }

  private measurement(): HTMLElement {
    const modes = MODES.map((mode) => {
      const input = h("input", { type: "radio", name: "mode", onchange: () => this.change({ mode }) });
      this.updates.push(() => (input.checked = this.settings.mode === mode));
      return h("label", { className: "check" }, input, MODE_LABELS[mode]);
    });
    const filters = row(
      this.check("loads", "Loads"),
      this.check("stores", "Stores"),
      this.check("branches", "Branches"),
      this.check("timestamps", "Timestamps"),
    );
    return section(
      "Measure",
      h("div", { className: "row", role: "radiogroup", ariaLabel: "Mode" }, ...modes),
      this.only(["sample", "count"], ...this.events()),
      this.only(
        ["sample"],
        hint(
          "A frequency is the number of events between samples; for a clock, nanoseconds. With no event, wperf samples cycles or time.",
        ),
      ),
      this.only(["count"], ...this.metrics(), hint("With no event or metric, wperf counts the usual events.")),
      this.only(
        ["spe"],
        filters,
        hint("With no kind chosen, every operation is kept."),
        this.text("minLatency", "Least latency", "In cycles"),
      ),
    );
  }

  private run(): HTMLElement {
    const cores = this.text("cores", "Cores", "All, or such as 0,2-3");
    cores.querySelector("input")?.setAttribute("list", this.cores.id);
    return section(
      "Run",
      row(cores, this.text("timeout", "Timeout", "None, or such as 3.5, 700ms or 2m"), this.cores),
      this.only(["count"], this.text("rounds", "Rounds of a timeline", "None. Each lasts for the timeout")),
      row(
        this.only(["sample"], this.check("callStacks", "Call stacks")),
        this.only(["sample", "spe"], this.check("disassembly", "Disassembly")),
        this.check("kernel", "Kernel too"),
      ),
    );
  }

  private events(): HTMLElement[] {
    const chosen = h("div");
    let drawn: Settings | undefined;
    const picker = new Picker("Search events", (name) => {
      if (!this.hasEvent(name)) this.change({ events: [...this.settings.events, { name, period: "" }] });
    });
    this.updates.push(() => {
      const { events, mode, recentEvents } = this.settings;
      // Rebuilding the rows would take the focus from one that is being typed in.
      if (events !== drawn?.events || mode !== drawn.mode)
        chosen.replaceChildren(...events.map((event) => this.eventRow(event)));
      drawn = this.settings;
      const all = this.machine?.events ?? [];
      const recent = recentEvents.map((name) => {
        const description = all.find((event) => event.name === name)?.description;
        return { name, description: `Recent. ${description ?? ""}` };
      });
      const others = all.filter(({ name }) => !recentEvents.includes(name));
      picker.offer([...recent, ...others].filter(({ name }) => !this.hasEvent(name)));
    });
    return [chosen, picker.element];
  }

  private hasEvent(name: string): boolean {
    return this.settings.events.some((event) => event.name === name);
  }

  private eventRow(event: Settings["events"][number]): HTMLElement {
    const { name, period } = event;
    const input = h("input", {
      type: "text",
      value: period,
      placeholder: "Frequency",
      ariaLabel: `Frequency of ${name}`,
    });
    input.hidden = this.settings.mode === "count";
    // Changed in place, as rebuilding the row would take the focus from it.
    input.oninput = () => {
      event.period = input.value;
      this.onChange();
    };
    return chosenRow(
      name,
      () => this.change({ events: this.settings.events.filter((other) => other !== event) }),
      input,
    );
  }

  private metrics(): HTMLElement[] {
    const chosen = h("div");
    const picker = new Picker("Search metrics", (name) =>
      this.change({ metrics: [...new Set([...this.settings.metrics, name])] }),
    );
    this.updates.push(() => {
      const { metrics } = this.settings;
      const remove = (name: string) => this.change({ metrics: metrics.filter((other) => other !== name) });
      chosen.replaceChildren(...metrics.map((name) => chosenRow(name, () => remove(name))));
      picker.offer((this.machine?.metrics ?? []).filter(({ name }) => !metrics.includes(name)));
    });
    return [chosen, picker.element];
  }

  private text(key: KeyOf<string>, label: string, placeholder: string): HTMLElement {
    const input = h("input", { type: "text", placeholder, spellcheck: false });
    input.oninput = () => this.change({ [key]: input.value });
    this.updates.push(() => {
      if (input.value !== this.settings[key]) input.value = this.settings[key];
      input.disabled = (key === "executable" || key === "arguments") && this.settings.pid.trim() !== "";
    });
    return h("label", { className: "field" }, label, input);
  }

  private check(key: KeyOf<boolean>, label: string): HTMLElement {
    const input = h("input", { type: "checkbox" });
    input.onchange = () => this.change({ [key]: input.checked });
    this.updates.push(() => (input.checked = this.settings[key]));
    return h("label", { className: "check" }, input, label);
  }

  private only(modes: readonly Mode[], ...children: Child[]): HTMLElement {
    const element = h("div", {}, ...children);
    this.updates.push(() => (element.hidden = !modes.includes(this.settings.mode)));
    return element;
  }
}

function section(title: string, ...children: Child[]): HTMLElement {
  return h("section", {}, h("h2", {}, title), ...children);
}

function row(...children: Child[]): HTMLElement {
  return h("div", { className: "row" }, ...children);
}

function chosenRow(name: string, remove: () => void, ...fields: Child[]): HTMLElement {
  return h(
    "div",
    { className: "chosen" },
    h("code", {}, name),
    ...fields,
    button("Remove", remove, { ariaLabel: `Remove ${name}` }),
  );
}
