// A searchable list of events or metrics to add.

import type { Choice } from "../program/machine";
import { h, hint } from "./dom";

/** Tracepoints alone can be thousands. */
const MAX_SHOWN = 200;

export class Picker {
  private readonly query: HTMLInputElement;
  private readonly list = h("div", { className: "choices" });
  private choices: readonly Choice[] = [];
  readonly element: HTMLElement;

  constructor(
    label: string,
    private readonly add: (name: string) => void,
  ) {
    this.query = h("input", { type: "search", placeholder: label, ariaLabel: label, oninput: () => this.render() });
    this.query.addEventListener("keydown", ({ key }) => {
      if (key === "Enter" && this.query.value.trim()) this.list.querySelector("button")?.click();
    });
    this.element = h("div", { className: "picker" }, this.query, this.list);
  }

  offer(choices: readonly Choice[]): void {
    this.choices = choices;
    this.render();
  }

  private render(): void {
    const typed = this.query.value.trim();
    const words = typed.toLowerCase().split(/\s+/);
    const has = (text: string) => words.every((word) => text.toLowerCase().includes(word));
    const rank = ({ name }: Choice) => (name === typed ? 0 : has(name) ? 1 : 2);
    const found = this.choices
      .filter(({ name, description }) => has(`${name} ${description}`))
      .sort((a, b) => rank(a) - rank(b));
    // Raw codes and modifiers are in no list.
    if (found.length === 0 && /^\S+$/.test(typed))
      found.push({ name: typed, description: "Not listed; add it as typed" });
    this.list.replaceChildren(...found.slice(0, MAX_SHOWN).map((choice) => this.row(choice)));
    if (found.length > MAX_SHOWN) this.list.append(hint(`Search to see the other ${found.length - MAX_SHOWN}.`));
  }

  private row({ name, description }: Choice): HTMLElement {
    const onclick = () => {
      this.query.value = "";
      this.query.focus();
      this.add(name);
    };
    const properties = { type: "button", ariaLabel: `Add ${name}`, title: description, onclick } as const;
    return h("button", properties, h("code", {}, name), h("span", {}, description));
  }
}
