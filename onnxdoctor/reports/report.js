const filter = document.getElementById("filter");
const kinds = [...document.querySelectorAll("search input[type=checkbox]")];
const heading = (element) => element.firstElementChild.textContent.toLowerCase();
const groups = [...document.querySelectorAll(".group")].map((element) => ({
  element,
  text: heading(element),
  findings: [...element.querySelectorAll(".finding")].map((each) => ({ element: each, text: heading(each) })),
}));

function apply() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = new Set(kinds.filter((box) => box.checked).map((box) => box.value));
  let shown = 0;
  let total = 0;
  for (const group of groups) {
    const rest = words.filter((word) => !group.text.includes(word));
    const before = shown;
    for (const finding of group.findings) {
      const hidden = !wanted.has(group.element.dataset.kind) || !rest.every((word) => finding.text.includes(word));
      if (finding.element.hidden !== hidden) finding.element.hidden = hidden;
      shown += hidden ? 0 : 1;
    }
    total += group.findings.length;
    group.element.hidden = shown === before;
  }
  document.getElementById("shown").textContent = `${shown} of ${total}`;
}

document.querySelector("search").addEventListener("input", apply);
apply();
