// What `proftally-page` writes into a page.

interface PageData {
  tool: string;
  title: string;
  warnings: string[];
  reports: PrintedReport[];
  /** The table that is shown first. */
  firstTab: string | null;
  functions: Functions;
  dimensions: Dimension[];
  /** The nanoseconds at which the steps of time start, and at which the last one ends. */
  bounds: number[];
  events: Dataset[];
}

/** A table of the tool's own report, which is of the whole run. */
interface PrintedReport {
  headline: string;
  columns: { name: string; heading: string; isNumber: boolean; isCode: boolean }[];
  /** Each cell is its value and how that reads. */
  rows: [number | string | boolean | null, string][][];
  leftOut: number;
}

interface Functions extends Names {
  /** Positions in `imagePaths`. */
  image: number[];
  imagePaths: string[];
  isOwn: number[];
}

/** Something besides its stack and its time that tells rows apart, such as the thread. */
interface Dimension {
  key: string;
  heading: string;
  /** The first stands for rows that have none. */
  values: string[];
}

/** The measures of one event. */
interface Dataset {
  name: string;
  remarks: string[];
  measures: Measure[];
  /** The dimensions that the timeline has a lane for each value of. */
  lanes: Breakdown[];
  /** Those that are listed beside the graph. */
  breakdowns: Breakdown[];
  /** The run's, and then the baseline's if there is one. */
  sides: Rows[];
}

interface Breakdown {
  key: string;
  heading: string;
}

interface Measure extends Unit {
  key: string;
  heading: string;
  /** A flow adds up over time, a level is the sum until a moment, and a whole has no parts. */
  timing: "flow" | "level" | "whole";
}

/** Columns of equal length. */
interface Rows {
  hasTimes: boolean;
  /** It is empty for a tool that has no stacks. */
  stack: number[];
  /** -1 where the time is not known. */
  step: number[];
  /** A column for each dimension. It is empty where no row has a value. */
  keys: number[][];
  /** A column for each measure. */
  values: number[][];
}

/** The items of the trees of lines. */
interface Places {
  function: number[];
  /** Positions in `files`. */
  file: number[];
  /** 0 where it is not known. */
  line: number[];
  files: string[];
  /** For each file, the lines that the page includes, by their numbers. */
  sources: Record<number, string>[] | null;
}

/** The steps from `start` up to `end`. */
interface Steps {
  start: number;
  end: number;
}
