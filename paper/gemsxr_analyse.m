function [histogram, counters, seconds] = gemsxr_analyse(streams, first_channels, rule)
%GEMSXR_ANALYSE  The rule of docs/rule.md, with one whole array for each stage.
%   STREAMS is a cell array with an 11-by-N uint8 matrix of records for each card, and
%   FIRST_CHANNELS holds each card's first channel. RULE has a field for each key of [packs],
%   [clusters] and [histogram]: time_start and time_width as uint64, the rest as doubles.
%
%   HISTOGRAM is uint32, indexed (charge, position, time). SECONDS holds the times of the merge,
%   of finding the packs, and of the rest. See also GEMSXR_RUN, which reads a data set.
%
%   Times stay uint64. All else is held in doubles, whose whole numbers are exact up to 2^53.
seconds = zeros(1, 3);
shape = [rule.charge_bins, rule.channels * rule.subdivisions, rule.time_bins];
counters = struct('events', 0, 'packs', 0, 'clusters', 0, 'accepted', 0, 'rejected_size', 0, ...
                  'rejected_repeat', 0, 'rejected_span', 0, 'rejected_shape', 0, 'out_of_range', 0);
if all(cellfun(@isempty, streams))
    watch = tic;
    histogram = zeros(shape, 'uint32');
    seconds(3) = toc(watch);
    return
end

watch = tic;
[time, channel, charge] = merge_streams(streams, first_channels);
seconds(1) = toc(watch);

watch = tic;
pack = cumsum([true; diff(time) > rule.max_gap]);
seconds(2) = toc(watch);

watch = tic;
clusters = measure_clusters(time, channel, charge, pack, rule.channel_gap);
counters.events = numel(time);
counters.packs = pack(end);
counters.clusters = numel(clusters.size);

cuts = {'rejected_size',   clusters.size < rule.min_size | clusters.size > rule.max_size
        'rejected_repeat', clusters.size > clusters.channels & ~rule.allow_repeats
        'rejected_span',   clusters.span > rule.max_span
        'rejected_shape',  clusters.charge == 0 | clusters.valley > rule.max_valley};
kept = true(counters.clusters, 1);
for i = 1:size(cuts, 1)
    counters.(cuts{i, 1}) = nnz(kept & cuts{i, 2});
    kept = kept & ~cuts{i, 2};
end

bins = find_bins(clusters.time(kept), clusters.charge(kept), clusters.moment(kept), rule, shape);
counters.accepted = numel(bins);
counters.out_of_range = nnz(kept) - numel(bins);
counts = accumarray(bins(:), 1, [prod(shape), 1]);
if max(counts) > intmax('uint32')
    error('gemsxr:inexact', 'a bin passed 4294967295 counts');
end
histogram = reshape(uint32(counts), shape);
seconds(3) = toc(watch);
end

function [time, channel, charge] = merge_streams(streams, first_channels)
channels = cellfun(@(records, first) first + double(records(1, :)), ...
                   streams(:), num2cell(first_channels(:)), 'UniformOutput', false);
channel = [channels{:}].';
records = [streams{:}];
charge = typecast(reshape(records(2:3, :), [], 1), 'uint16');
[time, order] = sort(typecast(reshape(records(4:11, :), [], 1), 'uint64'));
channel = channel(order);
charge = double(charge(order));
end

function clusters = measure_clusters(time, channel, charge, pack, channel_gap)
% Packs lie further apart on this key than any two channels that could join.
spacing = 2^17;
[key, order] = sort(pack * spacing + channel);
step = [Inf; diff(key)];
cluster = cumsum(step > channel_gap);
clusters.size = accumarray(cluster, 1);
clusters.time = time(accumarray(cluster, order, [], @min));
clusters.span = time(accumarray(cluster, order, [], @max)) - clusters.time;

% From here on, a row for each fired channel of each cluster.
fired = step > 0;
q = accumarray(cumsum(fired), charge(order));
owner = cluster(fired);
clusters.channels = accumarray(owner, 1);
clusters.charge = accumarray(owner, q);
clusters.moment = accumarray(owner, q .* mod(key(fired), spacing));

% Lifting each cluster above the one before makes a running maximum start again in each. No cluster
% within the size limit has more than 2^26 on a channel.
q = min(q, 2^26);
lift = owner * (max(q) + 1);
if lift(end) >= flintmax / 2
    error('gemsxr:inexact', 'too many clusters to hold exactly; analyse less at a time');
end
highest_before = cummax(q + lift) - lift;
highest_after = flipud(cummax(flipud(q - lift))) + lift;
clusters.valley = accumarray(owner, min(highest_before, highest_after) - q, [], @max);
end

function bins = find_bins(time, charge, moment, rule, shape)
% Division of integers rounds to nearest, so the remainder is taken off first.
elapsed = time - rule.time_start;
slice = double((elapsed - mod(elapsed, rule.time_width)) / rule.time_width);
position = floor(rule.subdivisions * (2 * moment + charge) ./ (2 * charge)) ...
           - rule.subdivisions * rule.first_channel;
level = floor((charge - rule.charge_min) / rule.charge_width);
inside = time >= rule.time_start & slice < shape(3) & position >= 0 & position < shape(2) ...
         & level >= 0 & level < shape(1);
bins = 1 + level(inside) + shape(1) * (position(inside) + shape(2) * slice(inside));
end
