// DOM helpers. Strings are only ever inserted as text nodes, so user data cannot inject markup.
const isTouchScreen = matchMedia("(pointer: coarse)").matches;

const getElement = (id) => document.getElementById(id);

// Falsy children other than 0 are skipped.
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

const createLinkButton = (text, onclick) =>
  createElement("button", { type: "button", className: "link", onclick }, text);

// `totals` are [value, caption] pairs.
function renderTotals(root, totals) {
  root.replaceChildren(
    ...totals.map(([value, caption]) =>
      createElement("div", {}, createElement("b", {}, value), caption),
    ),
  );
}

// `options` are [value, text] pairs.
function renderOptions(select, options, selectedValue) {
  select.replaceChildren(
    ...options.map(([value, text]) => createElement("option", { value }, text)),
  );
  select.value = selectedValue ?? "";
}
