// Files to download. What is wholly on the screen is saved from there, so that the two cannot differ.

import { rangedAddress } from "./api.js";
import { h } from "./dom.js";
import { isoTime } from "./format.js";
import { FORMULA } from "./formula.js"; // made by the server, from its own rule
import { icon } from "./icons.js";
import { menu } from "./widgets.js";

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${(FORMULA.test(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
}

/** Each row is an object of the same columns. It gets the range's `start` and `end` unless it has its own. */
export function saveButton(file, range, rows) {
  function onclick() {
    const dated = rows.map((row) => ({
      ...row,
      start: isoTime(row.start ?? range.start),
      end: isoTime(row.end ?? range.end),
    }));
    const lines = [Object.keys(dated[0]), ...dated.map((row) => Object.values(row).map(cell))];
    const text = `\ufeff${lines.map((line) => line.join(",")).join("\r\n")}\r\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    h("a", { href, download: `${file}.csv` }).click();
    URL.revokeObjectURL(href);
  }
  return (
    rows.length > 0 &&
    h(
      "button.button.counts",
      { onclick, "aria-label": `Download the ${file} as CSV` },
      icon("download"),
      "CSV",
    )
  );
}

/** For counts that go on beyond the screen. */
export function csvLink(path, parameters) {
  const href = rangedAddress(`${path}.csv`, parameters);
  return h(
    "a.button.counts",
    { href, download: true, "aria-label": `Download the ${path} as CSV` },
    icon("download"),
    "CSV",
  );
}

/** Every post that matches, however many. */
export function postExports(query, sort) {
  const file = (path, label, detail, more) =>
    h(
      "a",
      { href: rangedAddress(path, { ...query, ...more }), download: true },
      label,
      h("span.quiet", null, detail),
    );
  return menu(
    { label: [icon("download"), "Export"], key: "export" },
    file("posts.csv", "CSV", "a row a post", { sort }),
    file("export.csv", "CSV", "a row an opinion"),
    file("export.parquet", "Parquet", "a row an opinion"),
    file("export.jsonl", "JSON Lines", "a row an opinion"),
  );
}
