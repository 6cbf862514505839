// A paginated table with selectable rows.
class DataTable {
  // A column is [title, getContent(row), className]. Cells are right-aligned, unless the class is
  // "text" or "wrapped". Rows are selectable if there is an `onSelect(row)`.
  constructor(
    root,
    { columns = [], onSelect = null, pageSize = 12, printsAllRows = false, emptyText = "None." },
  ) {
    Object.assign(this, { root, columns, onSelect, pageSize, emptyText });
    this.rows = [];
    this.pageStart = 0;
    this.selectedRow = null;
    if (printsAllRows) {
      addEventListener("beforeprint", () => this.renderAllRows());
      addEventListener("afterprint", () => this.renderPage());
    }
  }

  // Clears the selection, and returns to the first page unless `rows` are unchanged.
  setRows(rows, columns = this.columns) {
    const isUnchanged =
      rows.length === this.rows.length && rows.every((row, index) => row === this.rows[index]);
    Object.assign(this, {
      rows,
      columns,
      pageStart: isUnchanged ? this.pageStart : 0,
      selectedRow: null,
    });
    this.renderPage();
  }

  // Shows the `rows` whose cells contain every word of `query`, ignoring case and diacritics.
  searchRows(rows, query, columns = this.columns) {
    const normaliseText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
    const words = normaliseText(query).split(/\s+/).filter(Boolean);
    const getSearchText = (row) =>
      (row.searchText ??= normaliseText(
        columns.map(([, getContent]) => getContent(row) ?? "").join(" "),
      ));
    this.setRows(
      rows.filter((row) => words.every((word) => getSearchText(row).includes(word))),
      columns,
    );
  }

  // Highlights `row` and shows its page. A row that is not in the table clears the highlight.
  highlightRow(row) {
    const index = this.rows.indexOf(row);
    if (index >= 0) this.pageStart = index - (index % this.pageSize);
    this.selectedRow = row;
    this.renderPage();
  }

  renderAllRows() {
    this.renderPage(0, Infinity);
  }

  renderPage(start = this.pageStart, pageSize = this.pageSize) {
    // Rendering replaces the buttons, so the focus is restored by `focusKey`.
    const focusKey =
      this.root.contains(document.activeElement) && document.activeElement.dataset.focusKey;
    const headerRow = createElement(
      "tr",
      {},
      this.columns.map(([title, , className = ""]) =>
        createElement("th", { className, scope: "col" }, title),
      ),
    );
    const bodyRows = this.rows
      .slice(start, start + pageSize)
      .map((row, index) => this.createRow(row, index));
    const table = createElement(
      "table",
      { className: "data-table" },
      createElement("thead", {}, headerRow),
      createElement("tbody", {}, bodyRows),
    );
    this.root.replaceChildren(
      bodyRows.length
        ? createElement("div", { className: "scrollable" }, table)
        : createElement("p", { className: "muted" }, this.emptyText),
      this.rows.length > pageSize ? this.createPager(start, pageSize) : "",
    );
    if (focusKey)
      (
        this.root.querySelector(`[data-focus-key="${focusKey}"]:enabled`) ??
        this.root.querySelector(".pager :enabled")
      )?.focus();
  }

  // In a selectable row, the first cell is a button, so that the keyboard can reach it.
  createRow(row, rowIndex) {
    const cells = this.columns.map(([, getContent, className = ""], columnIndex) => {
      const content = getContent(row) ?? MISSING_TEXT;
      const isButton = columnIndex === 0 && this.onSelect;
      return createElement(
        "td",
        { className },
        isButton ? createTableButton(content, rowIndex, { className: "link" }) : content,
      );
    });
    return createElement(
      "tr",
      { onclick: () => this.onSelect?.(row), ariaCurrent: String(row === this.selectedRow) },
      cells,
    );
  }

  createPager(start, pageSize) {
    const movePage = (pageCount) => {
      this.pageStart += pageCount * pageSize;
      this.renderPage();
    };
    const end = Math.min(start + pageSize, this.rows.length);
    return createElement(
      "div",
      { className: "pager" },
      createTableButton("Previous", "previous", { onclick: () => movePage(-1), disabled: !start }),
      `${formatNumber(start + 1)} to ${formatNumber(end)} of ${formatNumber(this.rows.length)}`,
      createTableButton("Next", "next", {
        onclick: () => movePage(1),
        disabled: end === this.rows.length,
      }),
    );
  }
}

function createTableButton(content, focusKey, properties) {
  const button = createElement("button", { type: "button", ...properties }, content);
  button.dataset.focusKey = focusKey;
  return button;
}
