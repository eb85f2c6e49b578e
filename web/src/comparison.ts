// The page for a comparison of two runs.

import { button, card, h, note } from "./dom";
import { FlameGraph } from "./flame";
import { cost, decimal, includes, percent, fileAndLine, share } from "./format";
import type { CountDiff, EventDiff, FunctionDiff, Gate, IncompleteRun, LineDiff, WperfComparison } from "./generated/diff";
import { reveal } from "./host";
import { Layout, type Status, type Tab, type View } from "./layout";
import { type Column, table } from "./table";

/** A path is drawn in full colour once its own cost has changed by this share of the whole. */
const FULL_COLOUR = 10;

export function showComparison(comparison: WperfComparison): void {
  const { events, counts, elapsed, gate, incomplete_runs: incomplete } = comparison;
  const side = (files: string[]): string => (files.length > 1 ? `${files[0]} and ${files.length - 1} more` : files.join());
  const tabs: Tab[] = [];
  if (events.length > 0) {
    tabs.push({ title: "Changes", perEvent: true, build: (index) => changesView(events[index] as EventDiff, comparison) });
    tabs.push({ title: "Flame graph", perEvent: true, build: (index) => flameView(events[index] as EventDiff) });
  }
  if (counts.length > 0 || events.length === 0) {
    tabs.push({ title: "Counts", build: () => ({ element: countsCard("Counts", elapsed ? [...counts, elapsed] : counts) }) });
  }
  // A gate names the incomplete runs among its doubts.
  const status = gate ? gateStatus(gate) : incompleteStatus(incomplete);
  new Layout({
    title: "Comparison",
    metadata: [["Before", side(comparison.before)], ["After", side(comparison.after)]],
    status,
    warnings: comparison.warnings,
    events: events.map(({ name }) => ({ name, label: name })),
    tabs,
  }).start();
}

function gateStatus({ limit_percent, outcome, regressions, doubts }: Gate): Status {
  const labels = { passed: "passed", regressed: "failed", undecided: "cannot judge" };
  return { kind: outcome, title: `Gate at ${limit_percent}%: ${labels[outcome]}`, details: [...regressions, ...doubts] };
}

function incompleteStatus(runs: IncompleteRun[]): Status | undefined {
  const details = runs.map(({ file, reason }) => `${file}: ${reason}`);
  return runs.length > 0 ? { kind: "undecided", title: "Some runs are incomplete", details } : undefined;
}

function growth(change: number | null): string {
  return change === null ? "new" : `${change > 0 ? "+" : ""}${change.toFixed(1)}%`;
}

function verdictBadge({ verdict }: { verdict: string }): HTMLElement {
  const labels: Record<string, string> = { hotter: "▲ hotter", colder: "▼ colder", unjudged: "cannot tell" };
  return h("span", { class: `verdict ${verdict}` }, labels[verdict]);
}

function verdictColumns<Row extends { verdict: string; change_percent: number | null; after: unknown }>(isOneSided?: (row: Row) => boolean): Column<Row>[] {
  return [
    { title: "Change", cell: (row) => (row.change_percent === null && (row.after === 0 || isOneSided?.(row)) ? "" : growth(row.change_percent)), key: (row) => row.change_percent ?? Infinity },
    { title: "Beyond noise", kind: "text", cell: verdictBadge },
  ];
}

function changesView(event: EventDiff, { elapsed, incomplete_runs }: WperfComparison): View {
  type Row = FunctionDiff | LineDiff;
  const lineOf = (row: LineDiff): number => row.after_line ?? row.before_line ?? 0;
  const name = (row: Row): string => ("symbol" in row ? row.symbol : fileAndLine(row.file, lineOf(row)));
  // Lines that an edit has shifted are each of one side, and say nothing of the other.
  const apart = new Set<Row>(event.functions.flatMap((row) => (row.lines_shifted ? row.lines : [])));
  const side = (title: string, which: "before" | "after", figure: "cost" | "percent"): Column<Row> => ({
    title,
    cell: (row) => {
      const value = row[which][figure];
      if (apart.has(row) && row[which].samples === 0) return "";
      return figure === "cost" ? cost(value, event.unit) : percent(value);
    },
    key: (row) => row[which][figure],
  });
  const columns: Column<Row>[] = [
    { title: "Function or line", kind: "code", cell: name, key: name },
    side("Before", "before", "cost"),
    side("After", "after", "cost"),
    side("Share before", "before", "percent"),
    side("Share after", "after", "percent"),
    ...verdictColumns<Row>((row) => apart.has(row)),
  ];
  const { before, after, change_percent } = event.total;
  const total = `Total: ${cost(before.cost, event.unit)} → ${cost(after.cost, event.unit)} (${growth(change_percent)}) `;
  const title = h("span", {}, total, verdictBadge(event.total));
  const byShare = incomplete_runs.length > 0
    ? "Costs are not judged: that needs several runs that succeed, to their end."
    : "Judged by share, as a side has one run. To judge costs and the total, compare a folder of runs on each side.";
  const basis = event.basis === "share" ? byShare : "Judged by cost, against the spread of the runs.";
  const rows = h("div");
  const search = (query: string): void =>
    rows.replaceChildren(
      table<Row>(columns, event.functions.filter((row) => includes(row.symbol, query)), {
        label: "Changes",
        children: (row) => ("lines" in row ? row.lines : []),
        choose: (row) => "file" in row && reveal(row.file, lineOf(row), { side: row.after_line === null ? "before" : "after" }),
      }),
    );
  return { element: h("div", {}, elapsed && countsCard("Time", [elapsed]), card(title, note(basis), rows)), search };
}

function flameView({ tree, unit, basis, functions }: EventDiff): View {
  const at = (side: number[], node: number): number => side[node] ?? 0;
  // With one run a side, the machine's speed must not colour everything.
  const scale = basis === "share" ? at(tree.after, 0) / (at(tree.before, 0) || 1) : 1;
  const change = tree.parent.map((_, node) => at(tree.after, node) - scale * at(tree.before, node));
  const ownChange = [...change];
  tree.parent.forEach((parent, node) => {
    if (node > 0) ownChange[parent] = at(ownChange, parent) - at(change, node);
  });
  const real = new Set(functions.filter((row) => ["hotter", "colder"].includes(row.verdict)).map((row) => row.symbol));
  const name = (node: number): string => tree.symbols[tree.symbol[node] ?? -1] ?? "all";
  const colour = (node: number): string => {
    const points = share(at(ownChange, node), at(tree.after, 0));
    const strength = real.has(name(node)) ? 25 + 75 * Math.min(1, Math.abs(points) / FULL_COLOUR) : 0;
    return `color-mix(in oklab, var(${points > 0 ? "--hotter" : "--colder"}) ${strength}%, var(--neutral))`;
  };
  const describe = (node: number): string => `${cost(at(tree.before, node), unit)} → ${cost(at(tree.after, node), unit)}`;
  const children = tree.parent.map((): number[] => []);
  tree.parent.forEach((parent, node) => node > 0 && children[parent]?.push(node));
  const matching = (width: number[], query: string): number => {
    // A sample counts once, however many of its frames match.
    const covered: boolean[] = [];
    let total = 0;
    tree.parent.forEach((parent, node) => {
      const matches = node > 0 && !covered[parent] && includes(name(node), query);
      if (matches) total += at(width, node);
      covered.push(matches || covered[parent] === true);
    });
    return share(total, at(width, 0));
  };
  const draw = (width: number[]): FlameGraph<number> =>
    new FlameGraph<number>({
      root: 0,
      children: (node) => [...(children[node] ?? [])],
      key: (node) => node,
      width: (node) => at(width, node),
      matching: (query) => matching(width, query),
      name,
      colour,
      describe,
    });

  let [graph, showsAfter, query] = [draw(tree.after), true, ""];
  const holder = h("div", {}, graph.element);
  const flip = button("Widths: after", () => {
    showsAfter = !showsAfter;
    flip.textContent = showsAfter ? "Widths: after" : "Widths: before";
    graph = draw(showsAfter ? tree.after : tree.before);
    graph.search(query);
    holder.replaceChildren(graph.element);
  });
  const legend = note("Functions whose own code changed beyond noise are red where they grew, and blue where they shrank.");
  const element = card(h("span", { class: "spread" }, "Differential flame graph", flip), legend, holder);
  return { element, search: (text) => graph.search((query = text)) };
}

function countsCard(title: string, counts: CountDiff[]): HTMLElement {
  const columns: Column<CountDiff>[] = [
    { title: "Event", kind: "code", cell: (row) => row.name, key: (row) => row.name },
    { title: "Before", cell: (row) => decimal(row.before), key: (row) => row.before },
    { title: "After", cell: (row) => decimal(row.after), key: (row) => row.after },
    ...verdictColumns<CountDiff>(),
  ];
  return card(title, table(columns, counts, { label: title }));
}
