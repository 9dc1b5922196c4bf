// How an uploaded file is read: its first posts, and the controls that mend that.
// Only what the user changed goes to the server, which finds the rest as `absa send` does.

import { h } from "./dom.js";
import { calendarDay, capital, dayAndClock, fieldName, NONE, sentence } from "./format.js";
import { card, column, name, table } from "./widgets.js";

const FIELDS = {
  text: "Text",
  title: "Title",
  entity: "Brand",
  created_at: "Date",
  rating: "Stars",
  author: "Author",
  id: "Id",
  lang: "Language",
  reach: "Reach",
  url: "Link",
};
const ENCODINGS = {
  cp1252: "Western (Windows)",
  cp1250: "Central European",
  cp1251: "Cyrillic",
  cp1254: "Turkish",
  cp1256: "Arabic",
  gb18030: "Chinese, simplified",
  big5: "Chinese, traditional",
  cp932: "Japanese",
  cp949: "Korean",
  "utf-16-le": "UTF-16",
  "utf-8": "UTF-8, without bad rows",
};
const REMEDIES = {
  field: "See Columns.",
  encoding: "Choose its encoding under Reading.",
  "day-first": "Choose the order of dates under Reading.",
  sheet: "Choose a sheet under Reading.",
  format: "Choose its format under Reading.",
};

/** The reader's words, with the page's controls in place of the command's options. */
export function advice(message) {
  const [, fact, option] = message.match(/^(.*?)(?:[:;] [^:;]*?| \()--([a-z-]+)/s) ?? [];
  const words = Object.hasOwn(REMEDIES, option) ? `${fact}. ${REMEDIES[option]}` : message;
  return /^\S+\.\w/.test(words) ? words : sentence(words); // a file's name keeps its case
}

export function firstPosts(posts) {
  const date = ({ created_at: at, date_only: isDay }) => at && (isDay ? calendarDay : dayAndClock)(new Date(at));
  const kept = new Set(posts.flatMap((post) => Object.keys(post.attributes ?? {})));
  const columns = [
    ...["entity", "created_at", "rating", "author", "id"].map((field) => [
      FIELDS[field],
      field === "created_at" ? date : (post) => post[field],
    ]),
    ...[...kept].map((key) => [fieldName(key), (post) => post.attributes?.[key]]),
  ].filter(([, read]) => posts.some((post) => read(post)));
  const row = (post) =>
    h(
      "tr",
      null,
      h("td.prose", null, h("p", { dir: "auto" }, post.text)),
      columns.map(([, read]) => h("td.brief", null, name(read(post) ?? NONE))),
    );
  return table([column("Text"), ...columns.map(([label]) => column(label))], posts.map(row));
}

/** `options` lists pairs of a value and its label. */
function select(label, options, value, onchoose) {
  const option = ([value, text]) => h("option", { value, "data-key": value }, text);
  const onchange = ({ target }) => onchoose(target.value);
  return [h("span", null, label), h("select", { "aria-label": label, value, onchange }, options.map(option))];
}

export function columnsCard({ preview, options }, change) {
  const chosen = { ...preview.fields, ...options.fields };
  const columns = preview.columns.map((each) => [each.name, each.name]);
  function mapping([field, label]) {
    const choose = (value) => {
      const others = Object.entries(options.fields).filter(([, taken]) => !value || taken !== value);
      change({ fields: { ...Object.fromEntries(others), [field]: value } });
    };
    return select(label, [["", NONE], ...columns], chosen[field] ?? "", choose);
  }
  function attribute({ name: key, example }) {
    const label = key.replaceAll("\\.", ".").trim().slice(0, 64);
    const others = Object.entries(options.attributes).filter(([, path]) => path !== key);
    const onchange = ({ target }) =>
      change({ attributes: Object.fromEntries(target.checked ? [...others, [label, key]] : others) });
    const checked = Object.values(options.attributes).includes(key);
    return h(
      "label",
      { "data-key": key },
      h("input", { type: "checkbox", checked, onchange }),
      name(label),
      h("bdi.quiet", null, example),
    );
  }
  const taken = Object.keys(FIELDS).map((field) => chosen[field]);
  const spare = preview.columns.filter(
    (each) => !taken.includes(each.name) || Object.values(options.attributes).includes(each.name),
  );
  return card(
    { title: "Columns", about: columns.length ? "Which one holds what" : "None was found" },
    columns.length > 0 && h("div.settings.twice", null, Object.entries(FIELDS).map(mapping)),
    spare.length > 0 && [
      h("h3.footnote", null, "Attributes to keep"),
      h("p.quiet", null, "To filter and break down by. Only those that you tick are kept."),
      h("div.ticks", null, spare.map(attribute)),
    ],
  );
}

export function readingCard({ file, options, sheets }, { topics, domains, formats }, change) {
  const pick = (key, label, values, none, more) =>
    select(label, none ? [["", none], ...values] : values, `${options[key] ?? ""}`, (value) =>
      change({ [key]: value || null, ...more }),
    );
  const same = (values) => values.map((value) => [value, value]);
  const anew = { fields: {}, attributes: {} }; // since the columns may be others
  const { domain } = topics.find((each) => each.name === options.topic);
  const others = domains.filter((each) => each !== domain).map((each) => [each, capital(each)]);
  const isText = !/\.(xls[xmb]?|ods|parquet)$/i.test(file.name);
  const isJson = isText && !/\.(csv|tsv|txt)(\.gz)?$/i.test(file.name);
  const orders = Object.entries({ true: "Day first", false: "Month first" });
  const onchange = ({ target }) => change({ entity: target.value.trim() || null });
  const brand = { value: options.entity ?? "", placeholder: "For posts that name none", onchange };
  return card(
    { title: "Reading", about: "What the file does not say" },
    h(
      "div.settings",
      null,
      h("span", null, "Brand"),
      h("label.field", null, h("input", { ...brand, "aria-label": "Brand, for posts that name none" })),
      domains.length > 1 && pick("domain", "Domain", others, capital(domain)),
      pick("day_first", "Order of dates", orders, "As the dates show"),
      pick("tz", "Time zone", same(Intl.supportedValuesOf("timeZone")), "UTC"),
      sheets.length > 1 && pick("sheet", "Sheet", same(sheets), "The likeliest", anew),
      isJson && pick("format", "Format", same(formats), "Any JSON", anew),
      isText && pick("encoding", "Encoding", Object.entries(ENCODINGS), "UTF-8", anew),
      pick("topic", "Topic", same(topics.map((each) => each.name))),
    ),
  );
}
