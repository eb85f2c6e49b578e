// A zoomable flame graph, with the root on top.

import { type Child, button, h } from "./dom";
import { includes, percent, share } from "./format";

const ROW_HEIGHT = 20;
/** Narrower boxes, as a percentage of the width, appear on zooming in. */
const MIN_WIDTH = 0.12;

export interface Graph {
  /** Each node's parent. Node 0 is the root, and parents come first. */
  parent: readonly number[];
  width: readonly number[];
  name: (node: number) => string;
  colour: (node: number) => string;
  describe: (node: number) => string;
  /** Called when a node is clicked; what it returns is shown beside the node's figures. */
  choose?: (node: number) => Child;
}

export class FlameGraph {
  readonly element: HTMLElement;
  private readonly children: number[][];
  private readonly canvas = h("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  private readonly status = h("span", { class: "flame-status", "aria-live": "polite" });
  private readonly actions = h("span", { class: "actions" });
  private readonly found = h("span", { class: "found" });
  private readonly boxes = new Map<number, HTMLElement>();
  private root = 0;
  private query = "";

  constructor(private readonly graph: Graph) {
    this.children = graph.parent.map(() => []);
    graph.parent.forEach((parent, node) => node > 0 && this.children[parent]?.push(node));
    const reset = button("Reset zoom", () => this.zoom(0));
    const bar = h("div", { class: "flame-bar" }, this.status, this.found, this.actions, reset);
    this.element = h("div", {}, bar, this.canvas);
    this.canvas.addEventListener("mouseleave", () => this.describe(this.root));
    this.draw();
  }

  search(query: string): void {
    this.query = query;
    // A sample counts once, however many of its frames match.
    const covered: boolean[] = [];
    let total = 0;
    this.graph.parent.forEach((parent, node) => {
      const matches = !covered[parent] && this.matches(node);
      if (matches) total += this.widthOf(node);
      covered.push(matches || covered[parent] === true);
    });
    this.found.textContent = query && `Matches: ${percent(share(total, this.widthOf(0)))}`;
    this.draw();
  }

  private matches(node: number): boolean {
    return node > 0 && this.query !== "" && includes(this.graph.name(node), this.query);
  }

  private widthOf(node: number): number {
    return this.graph.width[node] ?? 0;
  }

  private parentOf(node: number): number {
    return this.graph.parent[node] ?? 0;
  }

  private describe(node: number): void {
    this.status.replaceChildren(h("b", {}, this.graph.name(node)), ` ${this.graph.describe(node)}`);
  }

  private zoom(node: number): void {
    this.root = node;
    this.draw();
    this.actions.replaceChildren(h("span", {}, this.graph.choose?.(node)));
    this.boxes.get(node)?.focus({ preventScroll: true });
  }

  private draw(): void {
    this.boxes.clear();
    const ancestors: number[] = [];
    for (let node = this.root; node > 0; node = this.parentOf(node)) ancestors.push(this.parentOf(node));
    ancestors.reverse().forEach((node, depth) => this.place(node, depth, 0, 100).classList.add("above"));

    let rows = 0;
    const pending = [{ node: this.root, depth: ancestors.length, left: 0 }];
    const scaled = (node: number): number => share(this.widthOf(node), this.widthOf(this.root));
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { node, depth } = next;
      let { left } = next;
      this.place(node, depth, left, scaled(node));
      rows = Math.max(rows, depth + 1);
      for (const child of this.children[node]?.sort((a, b) => this.widthOf(b) - this.widthOf(a)) ?? []) {
        if (scaled(child) < MIN_WIDTH) break;
        pending.push({ node: child, depth: depth + 1, left });
        left += scaled(child);
      }
    }
    this.boxes.get(this.root)?.setAttribute("tabindex", "0");
    this.canvas.style.height = `${rows * ROW_HEIGHT}px`;
    this.canvas.replaceChildren(h("div", {}, [...this.boxes.values()]));
    this.describe(this.root);
  }

  private place(node: number, depth: number, left: number, width: number): HTMLElement {
    const box = button(this.graph.name(node), () => this.zoom(node), {
      class: this.query ? (this.matches(node) ? "match" : "dim") : undefined,
      tabindex: -1,
      style: `top:${depth * ROW_HEIGHT}px;left:${left}%;width:${width}%;--colour:${this.graph.colour(node)}`,
    });
    box.addEventListener("mousemove", () => this.describe(node));
    box.addEventListener("focus", () => this.describe(node));
    box.addEventListener("keydown", (event) => this.move(node, event));
    this.boxes.set(node, box);
    return box;
  }

  private move(node: number, event: KeyboardEvent): void {
    const drawnUnder = (parent: number): number[] =>
      this.children[parent]?.filter((child) => this.boxes.has(child)) ?? [];
    const siblings = drawnUnder(this.parentOf(node));
    const moves: Record<string, number | undefined> = {
      ArrowUp: this.parentOf(node),
      ArrowDown: drawnUnder(node)[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    };
    if (event.key === "Escape") this.zoom(0);
    else if (event.key in moves) this.boxes.get(moves[event.key] ?? node)?.focus();
    else return;
    event.preventDefault();
  }
}
