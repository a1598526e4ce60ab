# Time traces, with ranges of channels down and bands across. Load style.gp first.
# data     a row for each slice and panel: time, rate, corrected rate, saturated, true rate
# numbers  ranges, bands, slices, has_truth
# texts    name[panel]
panels = int(ranges * bands)
set multiplot layout int(ranges), int(bands) margins char 12, char 3, char 6, char 2.5 spacing char 13, char 6
set xlabel 'time (s)'
set ylabel 'counts a second'
set format y '%.1s %c'
set yrange [0:*]
set autoscale xfix
set key at screen 0.5, character 1 center center vertical maxrows 1 samplen 2
dot = slices > 50 ? 0 : 0.6
do for [i=1:panels] {
    set title name[i]
    plot for [shown=1:int(has_truth)] data every panels::i-1 using 1:5 with lines \
             linewidth 4 linecolor rgb '#c4c4c4' title 'true photons', \
         data every panels::i-1 using 1:2 with linespoints pointtype 7 pointsize dot \
             linewidth 1.5 linecolor rgb colour_of(3) title 'counted', \
         data every panels::i-1 using 1:($4 > 0 ? NaN : $3) with linespoints pointtype 7 pointsize dot \
             linewidth 1.5 linecolor rgb colour_of(1) title 'corrected', \
         data every panels::i-1 using 1:($4 > 0 ? $3 : NaN) with points pointtype 2 pointsize 0.5 \
             linecolor rgb colour_of(2) title 'saturated'
    unset key
}
unset multiplot
