// Bars over time.

import { svg } from "../dom";

const WIDTH = 1000;

export interface Bar {
  start: number;
  end: number;
  value: number;
  label: string;
}

/** Bars on an axis from 0 to `end`, where a value of `top` fills the height. */
export function bars(values: readonly Bar[], scale: { end: number; top: number; height: number }): SVGElement {
  const { end, top, height } = scale;
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${height}`, preserveAspectRatio: "none", height, role: "img" });
  for (const bar of values.filter(({ value }) => value > 0)) {
    const tall = Math.max(1, (height * bar.value) / top);
    const [x, width] = [(WIDTH * bar.start) / (end || 1), (WIDTH * (bar.end - bar.start)) / (end || 1)];
    chart.append(svg("rect", { x, y: height - tall, width: Math.max(0.5, 0.92 * width), height: tall }, svg("title", {}, bar.label)));
  }
  return chart;
}
