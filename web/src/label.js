// Fitting a function's name into a frame or a cell.

import { blank, make } from "#dom";
import { token } from "#theme";

export const FONT = `12px ${token("sans")}`;
/** No frame is wide enough for more characters. */
const LONGEST = 600;
/** Brackets, the operators that are spelled with them, and the text in between. */
const TOKENS = /operator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?) ?|::<|\) const|->|\w+|./gs;

const graphemes = new Intl.Segmenter();
const ruler = blank(make("canvas", {}));
ruler.font = FONT;

/** @param {string} text */
function width(text) {
  return ruler.measureText(text).width;
}

/**
 * The longest helpful form of `name` that fits.
 * @param {string} name
 * @param {number} room In pixels.
 */
export function fit(name, room) {
  let text = name.slice(0, LONGEST);
  if (width(text) <= room) return text;
  const parts = qualifiers(name);
  for (const kept of [3, 2, 1]) {
    text = parts
      .slice(-kept)
      .join("")
      .replace(/^(::|\.|\/)/, "")
      .slice(0, LONGEST);
    if (width(text) <= room) return text;
  }
  const characters = graphemes.segment(text);
  let end = Math.floor((text.length * room) / width(text));
  for (; end > 1; end--) {
    const cut = `${text.slice(0, characters.containing(end)?.index)}…`;
    if (width(cut) <= room) return cut;
  }
  return "";
}

/**
 * `a::b<T>::c(int)` as `a`, `::b`, `::c`: the end of a qualified name says the most.
 * @param {string} name
 */
function qualifiers(name) {
  // Unnamed frames and ones that end in a place in a file have no qualifiers.
  if (/\+0x[0-9a-f]+$|:\d+\)?$/.test(name)) return [name];
  let [bare, depth, followsName] = ["", 0, false];
  for (const [token] of name.matchAll(TOKENS)) {
    if (["<", "(", "::<"].includes(token) && (depth > 0 || followsName)) depth++;
    else if (depth > 0) depth -= Number([">", ")", ") const"].includes(token));
    else [bare, followsName] = [bare + token.replace(/(?<=.) $/, ""), /^\w/.test(token)];
  }
  // A dot also starts a compiler's suffix, as in `f.isra.0` and `f.cold`.
  return bare.split(/(?=::|\/|\.(?!\d|cold|isra|part|constprop|llvm|lto_priv))/);
}
