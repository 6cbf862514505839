// The palette starts with Okabe and Ito's colours, which colour-blind readers can distinguish.
const PALETTE = [
  "#e69f00",
  "#009e73",
  "#0072b2",
  "#cc79a7",
  "#d55e00",
  "#56b4e9",
  "#b5a900",
  "#8e44ad",
  "#8c564b",
  "#1b2a6b",
  "#00b8a9",
  "#f06eb7",
];
const BLACK = "#1c2430";
const WHITE = "#fff";
const GREY = "#8a94a1";
const RED = "#c5281c";
const ORANGE = "#d55e00";
const AMBER = "#f0a500";
const GREEN = "#009e73";
const BLUE = "#1769aa";
const VIOLET = "#8e44ad";

const getPaletteColour = (index) => PALETTE[index] ?? GREY;
