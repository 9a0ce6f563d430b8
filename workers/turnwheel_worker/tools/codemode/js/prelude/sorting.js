// Sorting with a comparator, in V8's order. The standard leaves the order open when a comparator
// contradicts itself, as `a > b ? 1 : -1` does on a tie and `a - b` does on a missing value.
() => {
  const { sort, toSorted } = Array.prototype;
  const SHORT = 64;

  // V8's way with a short array: keep or reverse the run that it begins with, and insert the rest.
  function byInsertion(items, precedes) {
    const descends = items.length > 1 && precedes(items[1], items[0]);
    let end = 2;
    while (end < items.length && precedes(items[end], items[end - 1]) === descends) end++;
    const sorted = descends ? items.slice(0, end).reverse() : items.slice(0, end);
    for (const item of items.slice(end)) {
      let low = 0;
      for (let high = sorted.length; low < high; ) {
        const middle = (low + high) >> 1;
        if (precedes(item, sorted[middle])) high = middle;
        else low = middle + 1;
      }
      sorted.splice(low, 0, item);
    }
    return sorted;
  }

  // V8 only ever asks whether the later of two items comes first, and that settles ties.
  function byPosition(items, precedes) {
    const order = (i, j) => ((i > j ? precedes(items[i], items[j]) : !precedes(items[j], items[i])) ? -1 : 1);
    return sort.call([...items.keys()], order).map((i) => items[i]);
  }

  // The engine's own sort is twice as fast, and is right if no two neighbours show a contradiction.
  function natively(items, compare) {
    if (typeof compare(items[1], items[0]) !== "number") return undefined;
    const sorted = toSorted.call(items, compare);
    for (let i = 1; i < sorted.length; i++) {
      if (compare(sorted[i], sorted[i - 1]) !== -compare(sorted[i - 1], sorted[i])) return undefined;
    }
    return sorted;
  }

  function sortWith(array, compare) {
    function precedes(later, earlier) {
      const order = compare(later, earlier);
      if (typeof order === "boolean") throw new TypeError("A comparator must return a number, not a boolean");
      return order < 0;
    }
    const items = array.filter((item) => item !== undefined);
    const sorted =
      items.length < SHORT ? byInsertion(items, precedes) : (natively(items, compare) ?? byPosition(items, precedes));
    for (let i = 0; i < array.length; i++) array[i] = sorted[i];
    return array;
  }

  const applies = (array, compare) => typeof compare === "function" && Array.isArray(array);
  Array.prototype.sort = function (compare) {
    return applies(this, compare) ? sortWith(this, compare) : sort.call(this, compare);
  };
  Array.prototype.toSorted = function (compare) {
    return applies(this, compare) ? sortWith([...this], compare) : toSorted.call(this, compare);
  };
}
