// The difference between two texts, as a unified diff.

const CONTEXT = 3;
/** Beyond this many pairs of lines, all of one text is shown as replaced by all of the other. */
const MAX_PAIRS = 4_000_000;

/**
 * Each line of either, after its sign, by their longest common subsequence.
 * @param {string[]} old
 * @param {string[]} now
 */
function signed(old, now) {
  if (old.length * now.length > MAX_PAIRS)
    return [...old.map((line) => `-${line}`), ...now.map((line) => `+${line}`)];
  const shared = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let a = old.length - 1; a >= 0; a--)
    for (let b = now.length - 1; b >= 0; b--)
      shared[a][b] =
        old[a] === now[b] ? shared[a + 1][b + 1] + 1 : Math.max(shared[a + 1][b], shared[a][b + 1]);
  const lines = [];
  for (let a = 0, b = 0; a < old.length || b < now.length; ) {
    if (old[a] === now[b]) {
      lines.push(` ${old[a++]}`);
      b++;
    } else if (b === now.length || (a < old.length && shared[a + 1][b] >= shared[a][b + 1])) {
      lines.push(`-${old[a++]}`);
    } else lines.push(`+${now[b++]}`);
  }
  return lines;
}

/**
 * Empty if they have the same lines.
 * @param {string} old
 * @param {string} now
 */
export function compare(old, now) {
  const [before, after] = [old, now].map((text) =>
    text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : [],
  );
  const lines = signed(before, after);
  let [diff, number, wasShown] = ["", 1, true];
  lines.forEach((line, at) => {
    const near = lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1);
    const isShown = near.some((other) => !other.startsWith(" "));
    if (isShown) diff += `${wasShown ? "" : `Line ${number}\n`}${line}\n`;
    if (!line.startsWith("-")) number++;
    wasShown = isShown;
  });
  return diff;
}
