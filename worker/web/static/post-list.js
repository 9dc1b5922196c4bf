// Pages of posts, which hold still while they are read.

import { getRanged } from "./api.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { postItem } from "./post.js";
import { go } from "./state.js";

const LOOKAHEAD = 100; // the most that the server gives

/** `held` is the page on the screen. Its posts are edited and deleted in place, and new ones only counted. */
export async function loadPosts(query, limit, held) {
  if (!held?.items.length) return getRanged("posts", { ...query, limit });
  const fresh = await getRanged("posts", { ...query, limit: LOOKAHEAD });
  const [keys, now] = [
    new Set(held.items.map((post) => post.key)),
    new Map(fresh.items.map((post) => [post.key, post])),
  ];
  const last = fresh.items.findLastIndex((post) => keys.has(post.key));
  // Enough new posts push held ones out of sight, which is not to delete them.
  const isPushedOut = fresh.next && (last === -1 || last === fresh.items.length - 1);
  const items = held.items.flatMap((post) => now.get(post.key) ?? (isPushedOut ? post : []));
  if (!items.length) return loadPosts(query, limit);
  const ahead = held.next && last >= 0 ? fresh.items.slice(0, last) : fresh.items;
  const arrived = ahead.filter((post) => !keys.has(post.key)).length;
  return { ...held, items, notes: fresh.notes, arrived, hasMore: isPushedOut };
}

export const newPosts = ({ arrived, hasMore }) =>
  arrived > 0 &&
  h(
    "button.button.primary",
    { onclick: () => go(location.hash) },
    `${hasMore ? "At least " : ""}${plural(arrived, "new post")}`,
  );

export const postItems = (page, filter) => page.items.map((post) => postItem(post, filter));
