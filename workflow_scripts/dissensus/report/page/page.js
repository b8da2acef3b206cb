// The searchable lists of test items. Corpus text enters the DOM only as textContent.
const INITIAL_ITEM_COUNT = 10;
const ITEMS_PER_CLICK = 50;

function appendElement(parent, tag, text = "", className = "") {
  const element = Object.assign(document.createElement(tag), { textContent: text, className });
  return parent.appendChild(element);
}

// Return the nonzero values: a scale's in its order, as in "1: 30% · 2: 70%", and others in
// descending order, as in "70% rude, 30% fine".
function formatDistribution({ classes, isScale }, values, unit) {
  const entries = values.map((value, i) => [value, classes[i]]).filter(([value]) => value > 0);
  if (entries.length === 0) return "–";
  if (isScale) {
    const separator = unit ? ": " : " ×";
    return entries.map(([value, name]) => name + separator + value + unit).join(" · ");
  }
  entries.sort((a, b) => b[0] - a[0]);
  return entries.map(([value, name]) => `${value}${unit} ${name}`).join(", ");
}

function appendItem(list, [id, prefix, text, context, voteCount, votes, predictions], content) {
  const row = appendElement(list, "li");
  const textColumn = appendElement(row, "div");
  for (const [part, className] of [[id, "note"], [prefix, "note"], [text, ""], [context, "note"]]) {
    if (part) appendElement(textColumn, "p", part, className).dir = "auto";
  }
  const distributions = appendElement(row, "dl");
  appendElement(distributions, "dt", voteCount === 1 ? "1 vote" : `${voteCount} votes`);
  appendElement(distributions, "dd", formatDistribution(content, votes, ""));
  content.modes.forEach((mode, index) => {
    appendElement(distributions, "dt", mode);
    appendElement(distributions, "dd", formatDistribution(content, predictions[index], "%"));
  });
}

const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

for (const container of document.querySelectorAll(".items")) {
  const [jsonScript, searchInput, status, list, moreButton] = container.children;
  const content = JSON.parse(jsonScript.textContent);
  let searchIndex;
  let matches = content.items;

  const appendMatches = (count) => {
    const start = list.children.length;
    for (const item of matches.slice(start, start + count)) appendItem(list, item, content);
    status.textContent = `${matches.length} of ${content.items.length} items`;
    moreButton.hidden = list.children.length === matches.length;
  };
  searchInput.addEventListener("input", () => {
    searchIndex ??= content.items.map((item) => normalizeText(item.slice(0, 4).join(" ")));
    const terms = normalizeText(searchInput.value).split(/\s+/);
    matches = content.items.filter((_, i) => terms.every((term) => searchIndex[i].includes(term)));
    list.replaceChildren();
    appendMatches(INITIAL_ITEM_COUNT);
  });
  moreButton.addEventListener("click", () => appendMatches(ITEMS_PER_CLICK));
  appendMatches(INITIAL_ITEM_COUNT);
}
