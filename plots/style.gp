# The look that all figures share. The colours are Okabe and Ito's, safe for the colour-blind.
array colour[8] = [0x0072B2, 0xD55E00, 0x009E73, 0xE69F00, 0xCC79A7, 0x56B4E9, 0x000000, 0x999999]
colour_of(i) = colour[(int(i) - 1) % 8 + 1]
set border 3 linecolor rgb '#555555'
set tics nomirror out scale 0.6,0.3
set grid linetype 1 linecolor rgb '#e4e4e4'
