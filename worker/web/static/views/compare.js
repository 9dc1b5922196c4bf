import { getRanged } from "../api.js";
import { caption, netChart, volumeChart } from "../charts.js";
import { h } from "../dom.js";
import { entityCells, SMALL, tone, UNCERTAIN } from "../figures.js";
import { aspectName, count, NONE, signed } from "../format.js";
import { icon } from "../icons.js";
import { linkWith, go, link, rangeOf } from "../state.js";
import {
  card,
  choices,
  colourOf,
  column,
  csvLink,
  empty,
  longerRange,
  name,
  swatch,
  table,
} from "../widgets.js";

const MOST = 8;
const SUGGESTED = 3;
const LEVELS = { groups: "Rolled up", aspects: "In detail" };

export default {
  ranged: true,
  title: () => "Compare",

  async load(state) {
    const range = rangeOf(state);
    const suggest = async () =>
      (await getRanged("overview", { ...range, limit: SUGGESTED })).entities.map((each) => each.entity);
    const entity = state.entities.length ? state.entities : await suggest();
    if (!entity.length) return { entities: [] };
    const [comparison, series] = await Promise.all([
      getRanged("compare", { ...range, entity }),
      getRanged("series", { ...range, entity }),
    ]);
    return { ...comparison, series };
  },

  render({ entities, series }, state) {
    const names = entities.map((each) => each.entity);
    const chosen = h(
      "div.chosen",
      { "data-key": "chosen" },
      names.map(chip),
      names.length < MOST && adder(names),
    );
    if (!series)
      return [
        chosen,
        h("div.card", null, empty("Nothing to compare yet", "Add an entity, or try a longer range.")),
      ];
    const query = { ...rangeOf(state), entity: names };
    return [
      chosen,
      sideBySide(entities),
      h(
        "div.split",
        { "data-key": "charts" },
        card(
          { title: "Mentions", about: caption(series), tools: csvLink("series", query) },
          volumeChart(series),
        ),
        card({ title: "Net sentiment", about: "Dotted where the sample is small" }, netChart(series)),
      ),
      grid(entities, state.level === "aspects" ? "aspects" : "groups", query),
    ];
  },
};

function chip(entity, index, names) {
  const href = linkWith({ entity: names.filter((other) => other !== entity) });
  const remove = names.length > 1 && h("a", { href, "aria-label": `Remove ${entity}` }, icon("close"));
  return h("span.chip", { "data-key": entity }, swatch(colourOf(index)), name(entity), remove);
}

const adder = (names) =>
  h("entity-search", {
    label: "Add an entity",
    onchoose: (entity) => go(linkWith({ entity: [...new Set([...names, entity])] })),
  });

function sideBySide(entities) {
  const allMentions = entities.reduce((sum, each) => sum + each.mentions.total, 0);
  const row = (each, index) => {
    const { entity, mentions } = each;
    return h(
      "tr",
      { "data-key": entity },
      h(
        "th",
        { scope: "row" },
        h("a", { href: link("entity", { entity }) }, swatch(colourOf(index)), name(entity)),
      ),
      entityCells(each, allMentions ? (100 * mentions.total) / allMentions : null),
    );
  };
  const headings = [
    column("Entity"),
    column("Mentions", "number"),
    column("Change", "number"),
    column("Share of these", "number roomy"),
    column("Positive · neutral · negative", "roomy"),
    column("Net", "number"),
    column("Net change", "number"),
  ];
  return card({ title: "Side by side", about: UNCERTAIN, key: "side" }, table(headings, entities.map(row)));
}

function grid(entities, level, query) {
  const columns = entities.map((each) => ({
    entity: each.entity,
    cells: new Map(Object.entries(each[level])),
  }));
  const volume = (aspect) => columns.reduce((sum, { cells }) => sum + (cells.get(aspect)?.total ?? 0), 0);
  const aspects = [...new Set(columns.flatMap(({ cells }) => [...cells.keys()]))].sort(
    (a, b) => volume(b) - volume(a),
  );
  const cell = (aspect, { entity, cells }) => {
    const figures = cells.get(aspect);
    if (!figures) return h("td.quiet", null, NONE);
    const look = figures.uncertain
      ? { class: "small" }
      : { class: tone(figures.net), style: { "--heat": Math.abs(figures.net) / 100 } };
    const value = `${signed(figures.net)}${figures.uncertain ? "*" : ""}`;
    const title = `Net ${value} ±${count(figures.margin)}, from ${count(figures.total)}`;
    return h(
      "td",
      null,
      h(
        "a.heat",
        { href: link("posts", { entity, aspect }), title, ...look },
        h("b", null, value),
        h("small", null, count(figures.total)),
      ),
    );
  };
  const row = (aspect) =>
    h(
      "tr",
      { "data-key": aspect },
      h("th", { scope: "row", title: aspect }, name(aspectName(aspect))),
      columns.map((each) => cell(aspect, each)),
    );
  const headings = [column("Aspect"), columns.map(({ entity }) => column(name(entity)))];
  const tools = [choices("Aspects", "level", LEVELS, level), csvLink("aspects", query)];
  return card(
    {
      title: "Aspects by entity",
      about: `Net sentiment, and how many opinions. ${SMALL}`,
      tools,
      key: "grid",
    },
    aspects.length
      ? h("div.grid", null, table(headings, aspects.map(row)))
      : empty("No opinions in this range", query.range !== "all" && longerRange()),
  );
}
