// `Intl`. Each of its members is loaded when first used.
({ library }) => {
  const { unsupported } = library("intl-locales");
  const HOMES = {
    Collator: "intl-text",
    DateTimeFormat: "intl-dates",
    ListFormat: "intl-english",
    NumberFormat: "intl-numbers",
    PluralRules: "intl-english",
    RelativeTimeFormat: "intl-english",
  };
  const MISSING = ["DisplayNames", "DurationFormat", "Locale", "Segmenter", "getCanonicalLocales", "supportedValuesOf"];

  const Intl = {};
  for (const name in HOMES) Object.defineProperty(Intl, name, { get: () => library(HOMES[name])[name] });
  for (const name of MISSING) Object.defineProperty(Intl, name, { get: () => unsupported(`Intl.${name}`, "") });

  const toLocaleString = (array, locales, options) =>
    Array.from(array, (item) => item?.toLocaleString(locales, options) ?? "").join(",");

  return { Intl, toLocaleString };
}
