# Lists of clusters side by side. Load style.gp first.
# data   two blocks a list: size and per cent; charge over the main peak's and per cent
# texts  name[list]
set multiplot layout 1,2
set ylabel 'clusters (%)'
set yrange [0:*]

set title 'Size'
set xlabel 'events (the last: 8 or more)'
set xrange [0.4:8.6]
set xtics 1
set style fill solid 0.9 noborder
bar = 0.8 / |name|
plot for [i=1:|name|] data index 2 * i - 2 using ($1 - 0.4 + (i - 0.5) * bar):2:(bar) with boxes \
     linecolor rgb colour_of(i) title name[i]

set style fill empty # gnuplot 6 fills histeps too, and one spectrum would hide another
set title 'Spectrum'
set xlabel 'charge over that of the main peak'
set xrange [0:2]
set xtics 0.5
plot for [i=1:|name|] data index 2 * i - 1 using 1:2 with histeps linewidth 2 \
     linecolor rgb colour_of(i) title name[i]
unset multiplot
