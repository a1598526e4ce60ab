# An instruction roofline: what each back end issues, under what the card could. Load style.gp first.
# data    a row a point: its number from 1, instructions a byte, G instructions a second, colour number
# texts   name[point]
# numbers memory_roof (GB/s), issue_roof (G instructions a second)
stats data using 2 name 'X' nooutput
stats data using 3 name 'Y' nooutput
ridge = issue_roof / memory_roof
least(a, b) = a < b ? a : b
most(a, b) = a > b ? a : b
left = least(X_min, ridge) / 4
right = most(X_max, ridge) * 4
set title 'Instruction roofline of the kernels'
set label 'Higher is busier, not faster: fewer instructions may do the same work. The labels give the time.' \
    at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 5
set logscale xy 2
set format xy '%h'
set xrange [left:right]
set yrange [least(Y_min / 1.5, left * memory_roof):1.4 * issue_roof]
set xlabel 'warp instructions for each byte of device memory'
set ylabel 'warp instructions (G/s)'
set label sprintf('issue: %.0f G/s', issue_roof) at right, issue_roof right offset -1,0.8
set label sprintf('memory: %.0f GB/s', memory_roof) at 0.7 * ridge, 0.7 * issue_roof right offset -1,0.5
set arrow from left, left * memory_roof to ridge, issue_roof nohead linewidth 2
set arrow from ridge, issue_roof to right, issue_roof nohead linewidth 2
unset key
plot data using 2:3:(colour_of($4)) with points pointtype 7 pointsize 1.3 linecolor rgb variable, \
     data using 2:3:(name[int($1)]) with labels left offset 1.2,0
