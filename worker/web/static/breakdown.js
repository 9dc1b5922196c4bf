// "Break down by": sentiment for each value of a field.

import { getRanged, unlessUnavailable } from "./api.js";
import { h } from "./dom.js";
import { csvLink, saveButton } from "./exports.js";
import { net, polarityBar, postsLink, SMALL } from "./figures.js";
import { narrowed, offered } from "./filters.js";
import { count, fieldName, valueName } from "./format.js";
import { linkWith, scopeOf } from "./state.js";
import { card, column, empty, name, picker, table } from "./widgets.js";

const ROWS = 10;
const ALL_ROWS = 200;

/** The default is the user's own field whose first rows hold most posts. The language and topic are seldom news. */
const BUILT_IN = ["topic", "lang", "intent"];
const merit = ({ name, values }) =>
  BUILT_IN.includes(name)
    ? BUILT_IN.indexOf(name) / BUILT_IN.length
    : values.slice(0, ROWS).reduce((sum, { posts }) => sum + posts, 0);

/** Null if no field tells these posts apart. `filter` is the view's entity and aspect. */
export async function loadBreakdown(state, filter) {
  const fields = (await offered(state))?.fields ?? [];
  const by = state.by ?? fields.toSorted((a, b) => merit(b) - merit(a))[0]?.name;
  const limit = state.values === "all" ? ALL_ROWS : ROWS;
  const found =
    by &&
    (await getRanged("breakdown", { ...scopeOf(state), ...filter, by, limit }).catch(unlessUnavailable));
  return found && { ...found, filter, fields: fields.map((field) => field.name) };
}

/** `unit` names what is counted. */
export function breakdownCard({ by, fields, filter, rows, distinct, range }, state, unit) {
  const names = new Map([...fields, by].map((field) => [field, fieldName(field)]));
  const row = ({ value, mentions }) => {
    const behind = { ...filter, where: narrowed(state, by, value) };
    return h(
      "tr",
      { "data-key": value },
      h(
        "th",
        { scope: "row", class: !value && "quiet" },
        h(
          "a",
          { href: linkWith({ where: behind.where }), title: "Filter by this" },
          name(valueName(by, value)),
        ),
      ),
      h("td.number", null, postsLink(behind, count(mentions.total))),
      h("td.bar", null, polarityBar(mentions, behind)),
      h("td.number", null, net(mentions)),
    );
  };
  const isWhole = rows.length === distinct;
  const ordered = by === "rating" && isWhole ? rows.toSorted((a, b) => b.value - a.value) : rows;
  const headings = [
    column(name(fieldName(by))),
    column(unit, "number"),
    column("Polarity"),
    column("Net", "number"),
  ];
  const tools = [
    picker("Break down by", "by", names, by),
    isWhole
      ? saveButton(
          "breakdown",
          range,
          ordered.map(({ value, mentions }) => ({ by, value, ...mentions })),
        )
      : csvLink("breakdown", { ...scopeOf(state), ...filter, by }),
  ];
  const more = h(
    "footer",
    null,
    h("span.quiet", null, `The ${count(rows.length)} commonest of ${count(distinct)}`),
    rows.length < ALL_ROWS &&
      h("a.button", { href: linkWith({ values: "all", cursor: state.cursor }) }, "Show more"),
  );
  const about = by === "intent" ? `A post may have several intents. ${SMALL}` : SMALL;
  return card(
    { title: "Break down by", about, tools, key: "breakdown" },
    rows.length ? table(headings, ordered.map(row)) : empty("Nothing to break down", "No post matches."),
    !isWhole && more,
  );
}
