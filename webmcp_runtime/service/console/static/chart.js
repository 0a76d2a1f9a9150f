// A line chart of the last minute. Its legend shows the latest values, or the values under the pointer.

import { createDiv } from "./components.js";
import { createElement, setChildren } from "./dom.js";

/** @typedef {{name: string, colorClass: string, values: (number | null)[]}} Series */

const GRID_PATH = "M0,0H100M0,50H100M0,100H100";

/** @param {string} tag @param {Record<string, string>} attributes */
function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Round `value` up to an axis maximum whose half is also a round number. @param {number} value */
function computeAxisMaximum(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((factor) => factor * magnitude >= value) ?? 10);
}

/**
 * Create the area and the line of a series, with a gap at each null.
 * @param {Series} series @param {number} maximum
 */
function createSeriesPaths({ colorClass, values }, maximum) {
  /** @type {number[][][]} */
  const segments = [[]];
  values.forEach((value, index) => {
    if (value === null) segments.push([]);
    else segments.at(-1)?.push([(100 * index) / (values.length - 1), 100 - (100 * value) / maximum]);
  });
  const visibleSegments = segments.filter((points) => points.length);
  const line = visibleSegments.map((points) => `M${points.join("L")}h0`);
  const area = visibleSegments.map((points) => `M${points[0][0]},100L${points.join("L")}V100Z`);
  return [
    createSvgElement("path", { class: `area ${colorClass}`, d: area.join("") }),
    createSvgElement("path", { class: `line ${colorClass}`, d: line.join("") }),
  ];
}

/** @param {string[]} labels */
const createLabels = (labels) => labels.map((label) => createElement("span", {}, label));

/**
 * Add a chart to `figure`, and return the function that renders it.
 * @param {HTMLElement} figure @param {(value: number) => string} formatValue
 * @param {number} minRange The lowest maximum of the y axis.
 */
export function createChart(figure, formatValue, minRange) {
  const legend = createDiv("legend");
  const yAxis = createElement("div", { className: "y-axis", ariaHidden: "true" });
  const xAxis = createElement("div", { className: "x-axis", ariaHidden: "true" });
  const plot = createSvgElement("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  xAxis.append(...createLabels(["60 s ago", "30 s", "now"]));
  figure.append(legend, yAxis, plot, xAxis);
  /** @type {Series[]} */
  let currentSeries = [];
  /** The pointer's position as a fraction of the width. @type {number | null} */
  let pointerX = null;

  function renderChart(seriesList = currentSeries) {
    currentSeries = seriesList;
    const allValues = seriesList.flatMap(({ values }) => values.map(Number));
    const maximum = computeAxisMaximum(Math.max(minRange, ...allValues));
    const lastIndex = (seriesList[0]?.values.length ?? 0) - 1;
    const index = Math.round((pointerX ?? 1) * lastIndex);
    const cursor = pointerX === null ? "" : `M${(100 * index) / lastIndex},0V100`;
    const gridLines = createSvgElement("path", { class: "grid-lines", d: GRID_PATH + cursor });
    setChildren(plot, gridLines, ...seriesList.flatMap((series) => createSeriesPaths(series, maximum)));
    setChildren(yAxis, ...createLabels([maximum, maximum / 2, 0].map(formatValue)));
    const legendEntries = seriesList.map(({ name, colorClass, values }) => {
      const text = typeof values[index] === "number" ? formatValue(values[index]) : "–";
      return createElement("span", colorClass, `${name} `, createElement("b", {}, text));
    });
    setChildren(legend, ...legendEntries);
  }

  plot.onpointermove = (event) => {
    const bounds = plot.getBoundingClientRect();
    pointerX = Math.min(1, Math.max(0, (event.clientX - bounds.left) / bounds.width));
    renderChart();
  };
  plot.onpointerleave = () => ((pointerX = null), renderChart());
  return renderChart;
}
