description: Charts that a reader understands in five seconds
priorities: program.md
compliance: python3 comply.py "$KEEPLOOP_FILE"
threshold: 0.75

clean_room:
  writes: chart.py
  context: [style.md]
  inputs: [datasets.py]
  task: Get the data with `import datasets`. matplotlib, seaborn, pandas and numpy are installed.
  run: MPLBACKEND=Agg "$KEEPLOOP_PROJECT/.venv/bin/python" chart.py
  outputs: [chart.png]

immutable:
  sections: [Purpose]
  calls: [sns.set_theme, sns.despine]

targets:
  P1:
    file: patterns/P1-ranking.md
    prompts:
      - Which topics cause the most support tickets? Use datasets.tickets().
      - Compare the shops by revenue. Use datasets.shops().
      - Which packages make our bundle large? Use datasets.packages().
      - Show which shops grew and which shrank. Use datasets.shops().
      - Rank the ways of commuting by how many people use them. Use datasets.commutes().
      - Rank the sources of electricity in 2024. Use datasets.electricity().
      - Which services miss the build cache most often, as a share of their builds? Use datasets.builds().
      - Which ticket topics take longest to resolve? Use datasets.tickets().
      - Rank the sources of electricity by their change from 2005 to 2024. Use datasets.electricity().
      - Rank the days of the week by average bicycle rides. Use datasets.rentals().
  P2:
    file: patterns/P2-trend.md
    prompts:
      - How have daily bicycle rides developed? Use datasets.rentals().
      - Show how each source of electricity has changed. Use datasets.electricity().
      - Show typical and worst-case latency over the two days. Use datasets.latency().
      - When did wind overtake coal? Use datasets.electricity().
      - Show monthly bicycle rides for a council report. Use datasets.rentals().
      - When was the latency incident, and how bad was it? Use datasets.latency().
      - Show the share of electricity from wind, solar and hydro together. Use datasets.electricity().
      - Compare weekday and weekend rides over time. Use datasets.rentals().
      - Show fossil against all other electricity over the years. Use datasets.electricity().
      - Show the ratio of p99 to p50 latency over time. Use datasets.latency().
  P3:
    file: patterns/P3-distribution.md
    prompts:
      - How long do commutes take with each mode? Use datasets.commutes().
      - Compare build times across services. Use datasets.builds().
      - How do daily rides vary by month of the year? Use datasets.rentals().
      - What does a cache miss do to build time? Use datasets.builds().
      - Do commutes differ between districts? Use datasets.commutes().
      - How do package sizes spread within each family, the part before the hyphen? Use datasets.packages().
      - How do daily rides vary by day of the week? Use datasets.rentals().
      - How does p99 latency spread in each four-hour part of the day? Use datasets.latency().
      - Which source of electricity varied most from year to year? Use datasets.electricity().
      - Compare the services' build times when the cache hits. Use datasets.builds().

layers:
  visual:
    weight: 0.5
    max: 2
    combine: worst
    rare: [headline, focus, economy, finish]
    guidance: >
      Judge the picture alone. 0 is a fault that a reader would notice, 1 is competent, 2 leaves nothing to fix.
      The last four checks ask for design: give a 2 there only for a choice that a skilled designer would be proud of.
    checks:
      layout: The plot fills the figure, the margins are even, and nothing is cut off or squeezed.
      annotation: Labels and notes sit next to what they describe and touch nothing else.
      type: All text is legible at this size, and title, labels and notes are plainly of different rank.
      colour: Each colour has one meaning, stands out from the background, and works without red-green vision.
      axes: Scales are honest, ticks are few and round, and quantities have plain names and units.
      marks: Bars, lines or points are sized and ordered so that the comparison asked for is easy.
      headline: The title states a finding that the chart bears out, not only its topic.
      focus: The eye lands first on what answers the request, and the rest recedes.
      economy: Nothing could be removed without loss, and nothing must be looked up in a legend that could be labelled.
      finish: Alignment, spacing and wording are fit to print as they are.
  refinement:
    weight: 0.25
    max: 3
    rare: [derived, defensive, structure, formatting, placement]
    guidance: Judge the script. 0 is absent or wrong, 1 is partial, 2 is professional, 3 is exceptional.
    checks:
      derived: Every number and claim in the chart's text is computed from the data, not typed in.
      defensive: Missing values, unsorted rows and empty groups are dealt with on purpose.
      structure: Preparing, drawing and saving are easy to tell apart, with clear names and no dead code.
      formatting: Numbers and dates go through formatters with fitting precision and units.
      placement: Text is placed by offsets or by the data, so it would stay in place if the values changed.
  adaptiveness:
    weight: 0.25
    max: 3
    rare: [size, scale, density, quirks, question]
    guidance: >
      Judge picture and script together, against this data and this request. 0 ignores them, 1 is a template that
      happens to work, 2 is fitted to them, 3 is an exceptional solution to a real difficulty.
    checks:
      size: The figure's size and orientation follow the number of items and the length of their labels.
      scale: Range, scale and baseline suit the values, including negative, skewed and extreme ones.
      density: Much data is summarised or thinned, and little data is shown in full.
      quirks: Gaps, outliers and small samples are made visible, neither hidden nor left to dominate.
      question: The chart answers what was asked, with the aggregation that the question needs.

red_flags:
  overlap: {text: Text overlaps other text., zeroes: annotation}
  clipped: {text: Text or data is cut off at an edge., zeroes: layout}
