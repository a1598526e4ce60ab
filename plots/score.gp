# Scores against one axis: what became of the photons, and below it the fakes. Load style.gp first.
# data    three blocks a series, for its share of the photons, its chance level and its fakes. A row
#         has x and a per cent, less and plus its standard error. A cause of loss has the first alone.
# texts   heading, x_label, name[series], tick[mark]
# numbers scores: the series before the causes of loss; tick_at[mark]; x_from, x_to; is_logarithmic;
#         has_fakes; key_from: where the panels end and the key begins, as a share of the width
if (is_logarithmic > 0) { set logscale x 2 }
set xrange [x_from:x_to]
set yrange [0:*]
set xtics ()
set for [i=1:|tick|] xtics add (''.tick[i] real(tick_at[i]))
unset mxtics
set style fill transparent solid 0.2 noborder
set lmargin at screen 0.1 * key_from
set rmargin at screen key_from
set key at screen key_from + 0.01, graph 1 left top Left reverse
block(i) = int(i <= scores ? 3 * (i - 1) : 2 * scores + i - 1)
shape(i) = 5 + 2 * ((i - 1) % 5)

set multiplot
set title heading
set tmargin at screen 0.92
set bmargin at screen (has_fakes > 0 ? 0.38 : 0.1)
set xlabel (has_fakes > 0 ? '' : x_label)
set ylabel 'photons (%), with one standard error'
plot for [i=1:|name|] data index block(i) using 1:3:4 with filledcurves \
         linecolor rgb colour_of(i) notitle, \
     for [i=1:|name|] data index block(i) using 1:2 with linespoints linewidth 2 \
         pointtype shape(i) pointsize 0.7 linecolor rgb colour_of(i) title name[i], \
     for [i=1:int(scores)] data index block(i) + 1 using 1:2 with lines linewidth 2 dashtype 2 \
         linecolor rgb colour_of(i) notitle, \
     keyentry with lines linewidth 2 dashtype 2 \
         linecolor rgb (scores > 1 ? 0x555555 : colour_of(1)) title 'found by chance'

if (has_fakes > 0) {
    unset title
    set tmargin at screen 0.31
    set bmargin at screen 0.1
    set xlabel x_label
    set ylabel 'fakes (% of clusters)'
    plot for [i=1:int(scores)] data index block(i) + 2 using 1:3:4 with filledcurves \
             linecolor rgb colour_of(i) notitle, \
         for [i=1:int(scores)] data index block(i) + 2 using 1:2 with linespoints linewidth 2 \
             pointtype shape(i) pointsize 0.7 linecolor rgb colour_of(i) notitle
}
unset multiplot
