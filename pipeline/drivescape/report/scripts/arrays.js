// Helpers for arrays and numbers.

// Null values count as 0.
const sumBy = (rows, getValue) => rows.reduce((total, row) => total + (getValue(row) ?? 0), 0);

const clampNumber = (value, min, max) => Math.min(Math.max(value, min), max);

// Returns the index of the last of the sorted `rows` whose key is at most `key`, or 0 if none is.
function findFloorIndex(rows, key, getKey) {
  let low = 0;
  let high = rows.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (getKey(rows[middle]) <= key) low = middle;
    else high = middle - 1;
  }
  return low;
}
