import { getRanged } from "../api.js";
import { caption, netChart, polarityChart } from "../charts.js";
import { h } from "../dom.js";
import {
  starred,
  mentionsTile,
  net,
  netTile,
  polarityBar,
  polarityTile,
  postsLink,
  SMALL,
  tone,
  UNCERTAIN,
} from "../figures.js";
import { aspectName, attributeName, count, signed, signedTenths } from "../format.js";
import { postItem } from "../post.js";
import { link, rangeOf } from "../state.js";
import { card, choices, column, csvLink, empty, longerRange, name, table } from "../widgets.js";
import { alertStrip } from "./alerts.js";
import { noPosts } from "./posts.js";

const MOVERS = 6;
const RANKINGS = { volume: "Volume", best: "Best net", worst: "Worst net" };

export default {
  ranged: true,
  title: (state) => state.entity ?? "Entity",
  above: () => h("a.above", { href: link("overview") }, "‹ Overview"),

  async load(state) {
    const query = { ...rangeOf(state), entity: state.entity };
    const [summary, series, posts, alerts] = await Promise.all([
      getRanged("summary", query),
      getRanged("series", query),
      getRanged("posts", { ...query, limit: 6 }),
      getRanged("alerts", { ...query, limit: 1 }),
    ]);
    return { range: summary.range, summary, series, posts, alerts };
  },

  render({ summary, series, posts, alerts }, state) {
    const { entity, mentions } = summary;
    const [filter, query] = [{ entity }, { ...rangeOf(state), entity }];
    const tiles = h(
      "div.tiles",
      { "data-key": "tiles" },
      mentionsTile(summary, filter),
      netTile(summary),
      polarityTile(mentions, "positive", filter),
      polarityTile(mentions, "negative", filter),
    );
    if (!mentions.total)
      return [tiles, h("div.card", null, empty("No mentions in this range", longerRange()))];
    const more = [h("a.button", { href: link("compare", filter) }, "Compare"), csvLink("series", query)];
    return [
      alerts.items.map(alertStrip),
      tiles,
      h(
        "div.split.wide-first",
        { "data-key": "charts" },
        card({ title: "Mentions", about: caption(series), tools: more }, polarityChart(series, filter)),
        card(
          { title: "Net sentiment", about: "With its 95% interval; hollow where the sample is small" },
          netChart(series, filter),
        ),
      ),
      h(
        "div.split.wide-first",
        { "data-key": "aspects" },
        aspects(summary, state, query),
        whatChanged(summary),
      ),
      card(
        {
          title: "Latest posts",
          key: "posts",
          tools: h("a.button", { href: link("posts", filter) }, "All posts"),
        },
        posts.items.length
          ? h(
              "div.columns",
              null,
              posts.items.map((post) => postItem(post, filter)),
            )
          : noPosts(posts),
      ),
    ];
  },
};

/** They come by volume. By net, small samples follow the rest. */
function ranked(aspects, ranking) {
  const current = aspects.filter((each) => each.opinions.total);
  const sign = { best: -1, worst: 1 }[ranking];
  return sign
    ? current.sort(({ opinions: a }, { opinions: b }) => a.uncertain - b.uncertain || sign * (a.net - b.net))
    : current;
}

function aspects({ entity, aspects: groups }, state, query) {
  const ranking = state.aspects ?? "volume";
  const row = ({ aspect, opinions }, label, kind) =>
    h(
      "tr",
      { "data-key": `${kind} ${aspect}`, class: kind },
      h(
        "th",
        { scope: "row" },
        h("a", { href: link("posts", { entity, aspect }), title: aspect }, name(label)),
      ),
      h("td.number", null, postsLink({ entity, aspect }, count(opinions.total))),
      h("td.bar", null, polarityBar(opinions, { entity, aspect })),
      h("td.number", null, net(opinions)),
    );
  const rows = ranked(groups, ranking).map((group) => {
    const parts = ranked(group.parts, ranking);
    if (parts.length === 1) return row(group, aspectName(parts[0].aspect), "group");
    return [
      row(group, aspectName(group.aspect), "group"),
      parts.map((part) => row(part, attributeName(part.aspect), "part")),
    ];
  });
  const headings = [
    column("Aspect"),
    column("Opinions", "number"),
    column("Polarity"),
    column("Net", "number"),
  ];
  const tools = [choices("Rank by", "aspects", RANKINGS, ranking), csvLink("aspects", query)];
  return card(
    { title: "Aspects", about: SMALL, tools, key: "aspects" },
    rows.length
      ? table(headings, rows)
      : empty("No opinions", "These mentions discuss no aspect that the model knows."),
  );
}

function whatChanged({ entity, aspects: groups, opinions, previous_opinions: before }) {
  const frame = (about, ...content) => card({ title: "What changed", about, key: "changed" }, content);
  if (!before?.total || !opinions.total) {
    return frame(
      null,
      empty("Nothing to compare", "This needs opinions both in the range and in the period before it."),
    );
  }
  const bySize = groups.toSorted((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const [movers, rest] = [bySize.slice(0, MOVERS), bySize.slice(MOVERS)];
  const largest = Math.max(...movers.map((each) => Math.abs(each.contribution)), 2);
  const move = opinions.net - before.net;
  const causes = movers.filter((each) => each.explains && each.contribution * move > 0);
  const cause = causes.find((each) => each.aspect !== "OVERALL") ?? causes[0]; // "overall" tells nobody what to mend
  const verdict = h(
    "p.verdict",
    null,
    "Across its aspects, net sentiment went from ",
    h("b", null, signed(before.net)),
    " to ",
    h("b", null, signed(opinions.net)),
    ". ",
    cause
      ? [
          cause !== causes[0] && "Overall remarks aside, ",
          h("b", null, name(aspectName(cause.aspect))),
          ` ${move < 0 ? "pulled it down" : "lifted it"} most.`,
        ]
      : "No aspect moved it that way by more than chance.",
  );
  const row = (label, detail, points, isSure) =>
    h(
      "li",
      null,
      h("div", null, label, h("div.quiet", null, detail)),
      h("div.diverging", {
        class: `${tone(points)} ${isSure ? "" : "faint"}`,
        style: { "--size": `${Math.min(50, (50 * Math.abs(points)) / largest)}%` },
      }),
      isSure ? h("b.net", { class: tone(points) }, signedTenths(points)) : starred(signedTenths(points)),
    );
  const mover = ({ aspect, opinions, previous, contribution, explains }) =>
    row(
      h(
        "a",
        {
          href: link("posts", {
            entity,
            aspect,
            polarity: opinions[tone(contribution)] ? tone(contribution) : null,
          }),
        },
        name(aspectName(aspect)),
      ),
      `Net ${signed(previous.net)} → ${signed(opinions.net)}, opinions ${count(previous.total)} → ${count(opinions.total)}`,
      contribution,
      explains,
    );
  const others =
    rest.length > 0 &&
    row(
      `${count(rest.length)} more`,
      null,
      rest.reduce((sum, each) => sum + each.contribution, 0),
      false,
    );
  const list = h("ul.movers", null, movers.map(mover), others);
  return frame(
    "Each aspect's part of the move, in points",
    verdict,
    list,
    h("p.quiet.footnote", null, UNCERTAIN),
  );
}
