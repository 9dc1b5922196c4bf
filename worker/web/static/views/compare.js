import { getRanged } from "../api.js";
import { caption, netChart, seriesButton, steadied, stepPicker, volumeChart } from "../charts.js";
import { h } from "../dom.js";
import { saveButton } from "../exports.js";
import { entityCells, entityRow, SMALL, tone, UNCERTAIN } from "../figures.js";
import { aspectCovers, aspectName, count, NONE, percent, plural, signed } from "../format.js";
import { linkWith, go, link, readState, scopeOf, spellOut } from "../state.js";
import {
  card,
  chip,
  choices,
  colourOf,
  column,
  empty,
  name,
  notesOf,
  notice,
  swatch,
  table,
  widen,
} from "../widgets.js";

const MOST = 8;
const SUGGESTED = 3;
const LEVELS = { groups: "Rolled up", aspects: "In detail" };
const REMEMBERED = "absa-compared";

export const lastCompared = () => JSON.parse(sessionStorage.getItem(REMEMBERED)) ?? [];
export const alongside = (entity) => [...new Set([entity, ...lastCompared()])].slice(0, MOST);

async function suggest(scope) {
  const { entities } = await getRanged("overview", { ...scope, limit: SUGGESTED });
  const names = entities.map((each) => each.entity);
  const now = readState();
  if (now.view === "compare" && !now.entities.length) spellOut({ entity: names });
  return names;
}

/** To the server, a name that it has never seen is one with no mentions. */
async function isKnown({ entity, mentions }) {
  return (
    mentions.total > 0 ||
    (await getRanged("summary", { entity, range: "1h" }).catch((error) => error.status !== 404))
  );
}

export default {
  ranged: true,
  filtered: true,
  title: () => "Compare",

  async load(state) {
    const scope = scopeOf(state);
    const asked = state.entities.length ? state.entities : await suggest(scope);
    if (asked.length > MOST)
      throw new Error(`Up to ${MOST} entities can be compared, and this address names more.`);
    if (!asked.length) return { entities: [], unknown: [] };
    const comparison = await getRanged("compare", { ...scope, entity: asked });
    const known = await Promise.all(comparison.entities.map(isKnown));
    const entities = comparison.entities.filter((_, index) => known[index]);
    const unknown = comparison.entities.filter((_, index) => !known[index]);
    const query = { ...scope, entity: entities.map((each) => each.entity), step: state.step };
    const series = entities.length > 0 && (await steadied(await getRanged("series", query), query));
    sessionStorage.setItem(REMEMBERED, JSON.stringify(query.entity));
    return { range: comparison.range, notes: notesOf(comparison, series), entities, unknown, series };
  },

  render({ range, entities, unknown, series }, state) {
    const names = entities.map((each) => each.entity);
    const without = (entity) =>
      names.length > 1 && linkWith({ entity: names.filter((other) => other !== entity) });
    const top = [
      h(
        "div.chosen",
        { "data-key": "chosen" },
        names.map((entity, index) => chip(entity, without(entity), swatch(colourOf(index)))),
        names.length < MOST && adder(names),
      ),
      unknown.map(({ entity }) =>
        notice(null, "No post has mentioned “", name(entity), "”, so it is left out."),
      ),
    ];
    if (!series)
      return [top, h("div.card", null, empty("Nothing to compare yet", "Add an entity. ", widen(state)))];
    const level = state.level === "aspects" ? "aspects" : "groups";
    return [
      top,
      sideBySide(entities, range),
      h(
        "div.split",
        { "data-key": "charts" },
        card(
          { title: "Mentions", about: caption(series), tools: [stepPicker(series), seriesButton(series)] },
          volumeChart(series),
        ),
        card({ title: "Net sentiment", about: "Dotted where the sample is small" }, netChart(series)),
      ),
      entities.every((each) => each.complaints) && complaintsGrid(entities, level, range),
      netGrid(entities, level, range, state),
    ];
  },
};

const adder = (names) =>
  h("search-box", {
    label: "Add an entity",
    onchoose: (entity) => go(linkWith({ entity: [...new Set([...names, entity])] })),
  });

function sideBySide(entities, range) {
  const allMentions = entities.reduce((sum, each) => sum + each.mentions.total, 0);
  const share = ({ mentions }) =>
    allMentions ? Math.round((10_000 * mentions.total) / allMentions) / 100 : null;
  const row = (each, index) => {
    const { entity } = each;
    return h(
      "tr",
      { "data-key": entity },
      h(
        "th",
        { scope: "row" },
        h("a", { href: link("entity", { entity }) }, swatch(colourOf(index)), name(entity)),
      ),
      entityCells(each, share(each)),
    );
  };
  const headings = [
    column("Entity"),
    column("Mentions", "number"),
    range.previous && column("Change", "number growth"),
    column("Share of these", "number roomy"),
    column("Positive · neutral · negative", "roomy"),
    column("Net", "number"),
    range.previous && column("Net change", "number"),
  ];
  const tools = saveButton(
    "entities",
    range,
    entities.map((each) => entityRow(each, share(each))),
  );
  return card(
    { title: "Side by side", about: UNCERTAIN, tools, key: "side" },
    table(headings, entities.map(row)),
  );
}

/** The aspects that any entity has figures for, by the sum of their weights. */
function aspectsBy(figures, weight) {
  const sums = new Map();
  for (const [aspect, each] of figures.flatMap(Object.entries))
    sums.set(aspect, (sums.get(aspect) ?? 0) + each[weight]);
  return [...sums.keys()].sort((a, b) => sums.get(b) - sums.get(a));
}

const lookUp = (figures, aspect) => (Object.hasOwn(figures, aspect) ? figures[aspect] : null);

/** `cell(entity, aspect)` gives {figures, text, detail, title, tone, heat, isSmall, polarity}, or null for none. */
function grid(heading, { entities, aspects, level, range, cell }) {
  const shown = (each, aspect) => {
    const found = cell(each, aspect);
    if (!found) return h("td.quiet", null, NONE);
    const { text, detail, title, tone, heat, isSmall, polarity } = found;
    const look = isSmall ? { class: "small" } : { class: tone, style: { "--heat": heat } };
    const href = link("posts", { entity: each.entity, aspect, polarity });
    return h(
      "td",
      null,
      h(
        "a.heat",
        { href, title, ...look },
        h("b", null, text, isSmall && "*"),
        h("small", null, count(detail)),
      ),
    );
  };
  const row = (aspect) =>
    h(
      "tr",
      { "data-key": aspect },
      h("th", { scope: "row", title: aspectCovers(aspect) ?? aspect }, name(aspectName(aspect))),
      entities.map((each) => shown(each, aspect)),
    );
  const saved = entities.flatMap((each) =>
    aspects
      .filter((aspect) => cell(each, aspect))
      .map((aspect) => ({ entity: each.entity, aspect, ...cell(each, aspect).figures })),
  );
  const headings = [column("Aspect"), entities.map(({ entity }) => column(name(entity)))];
  const labels = entities.flatMap((each) => Object.keys(each.aspects));
  const hasDetail = labels.some((label) => /#(?!GENERAL$)/.test(label));
  const tools = [
    hasDetail && choices("Aspects", "level", LEVELS, level),
    saveButton(heading.key, range, saved),
  ];
  return card({ ...heading, tools }, h("div.grid", null, table(headings, aspects.map(row))));
}

/** Net sentiment is near −100 for all on what people only mention to complain. How often they do differs. */
function complaintsGrid(entities, level, range) {
  const all = entities.map((each) => each.complaints[level]);
  const aspects = aspectsBy(all, "share");
  const sure = all.filter((_, index) => !entities[index].mentions.uncertain);
  const highest = Math.max(1, ...sure.flatMap(Object.values).map((each) => each.share));
  function cell({ complaints, mentions }, aspect) {
    const { posts, share } = lookUp(complaints[level], aspect) ?? { posts: 0, share: 0 };
    return (
      complaints.posts > 0 && {
        figures: { complaint_posts: posts, posts: complaints.posts, complaint_share: share },
        text: percent(share),
        detail: posts,
        title: `${count(posts)} of ${plural(complaints.posts, "post")}`,
        tone: posts ? "negative" : "neutral",
        heat: share / highest,
        isSmall: mentions.uncertain,
        polarity: "negative",
      }
    );
  }
  const about = `The share of each entity's posts that complain of it, and how many do. ${SMALL}`;
  return (
    aspects.length > 0 &&
    grid(
      { title: "Complaints by aspect", about, key: "complaints" },
      { entities, aspects, level, range, cell },
    )
  );
}

function netGrid(entities, level, range, state) {
  const aspects = aspectsBy(
    entities.map((each) => each[level]),
    "total",
  );
  function cell(each, aspect) {
    const figures = lookUp(each[level], aspect);
    return (
      figures && {
        figures,
        text: signed(figures.net),
        detail: figures.total,
        title: `Net ${signed(figures.net)} ±${count(figures.margin)}, from ${plural(figures.total, "opinion")}`,
        tone: tone(figures.net),
        heat: Math.abs(figures.net) / 100,
        isSmall: figures.uncertain,
      }
    );
  }
  const heading = {
    title: "Aspects by entity",
    about: `Net sentiment, and how many opinions. ${SMALL}`,
    key: "aspects",
  };
  return aspects.length
    ? grid(heading, { entities, aspects, level, range, cell })
    : card(heading, empty("No opinions to compare", widen(state)));
}
