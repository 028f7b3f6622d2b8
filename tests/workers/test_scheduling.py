"""The order in which lists are written, and what the marks promise."""

import math
import random
from collections import Counter

import pytest

from matinee.workers.scheduler import Lane, ListSet, RefreshScheduler


def users(*numbers):
    return ListSet(users=set(numbers))


def started():
    scheduler = RefreshScheduler()
    scheduler.advance([0])
    scheduler.advance_index([0])
    scheduler.close_rounds()
    return scheduler


def test_a_live_list_goes_first_and_is_marked_while_bulk_lists_wait():
    scheduler = started()
    scheduler.add(Lane.BULK, users(*range(1000)), sent=10)
    scheduler.advance([1])
    scheduler.pop(Lane.BULK, 5)
    scheduler.add(Lane.LIVE, users(999), sent=30)
    scheduler.advance([2])
    assert scheduler.choose(scheduler.ready() | {Lane.SWEEP}) == Lane.LIVE
    assert scheduler.pop(Lane.LIVE, 16) == users(999)
    done, sent = scheduler.close_rounds()
    assert (done[Lane.LIVE], done[Lane.BULK], sent) == ([2], [0], 30)
    assert scheduler.oldest == 10
    rest = scheduler.pop(Lane.BULK, 1000)
    assert len(rest) == 994 and 999 not in rest.users
    scheduler.advance_index([2])
    assert scheduler.close_rounds() == (dict.fromkeys(Lane, [2]), 10)  # noqa: RUF024
    assert scheduler.oldest == math.inf


def test_the_index_lane_is_done_only_up_to_the_start_of_its_last_round():
    scheduler = started()
    scheduler.add(Lane.INDEX, ListSet(rows={1, 2, 3}, blocks={4, 5, 6}), math.inf)
    scheduler.advance_index([1])
    scheduler.advance([2])
    assert scheduler.pop(Lane.INDEX, 1) == ListSet(blocks={4, 5, 6})
    assert scheduler.close_rounds()[0][Lane.INDEX] == [0]
    assert scheduler.pop(Lane.INDEX, 1) == ListSet(rows={1, 2, 3})
    assert scheduler.close_rounds()[0][Lane.INDEX] == [1]


def test_only_lists_that_still_wait_are_promoted():
    scheduler = started()
    scheduler.add(Lane.BULK, ListSet({1, 2}, {7, 8}), sent=0)
    scheduler.promote(Lane.LIVE, ListSet({2, 3}, {8, 9}, trending=True))
    scheduler.advance([1])
    assert scheduler.pop(Lane.LIVE, 16) == ListSet({2}, {8})
    assert scheduler.pop(Lane.BULK, 16) == ListSet({1}, {7})


def test_hides_during_a_search_share_the_next_one():
    scheduler, searches = started(), 0
    scheduler.add(Lane.SEARCH, ListSet(), sent=0)
    scheduler.advance([1])
    while Lane.SEARCH in scheduler.ready():
        scheduler.start_search()
        searches += 1
        for position in range(2, 100 if searches == 1 else 0):
            scheduler.add(Lane.SEARCH, ListSet(), sent=0)
            scheduler.advance([position])
        scheduler.found(users(searches))
        scheduler.end_search()
        done, _ = scheduler.close_rounds()
    assert (searches, done[Lane.SEARCH], done[Lane.WITHHELD]) == (2, [99], [0])
    assert scheduler.pop(Lane.WITHHELD, 16) == users(1, 2)
    assert scheduler.close_rounds()[0][Lane.WITHHELD] == [99]


def test_no_lane_starves_when_all_are_always_ready():
    scheduler, turns = started(), Counter()
    for _ in range(5000):
        turns[lane := scheduler.choose(set(Lane))] += 1
        scheduler.charge(lane, 0.002)
    assert turns.pop(Lane.LIVE) == pytest.approx(4000, abs=25)
    assert [*turns.values()] == pytest.approx([1000 / 6] * 6, abs=5)


@pytest.mark.parametrize("seed", range(20))
def test_a_mark_never_passes_an_unwritten_list_and_all_marks_arrive(seed):
    rng, scheduler = random.Random(seed), started()
    # For each lane, the position since which each list has been waiting in it.
    waiting = {lane: {} for lane in Lane}
    position, search, done = 0, None, {}
    while position < 200 or scheduler.ready():
        if position < 200 and rng.random() < 0.5:
            position += 1
            lane = rng.choice([Lane.LIVE, Lane.AWAITED, Lane.BULK, Lane.SEARCH])
            some = set(rng.sample(range(60), rng.randrange(12)))
            if lane == Lane.SEARCH:
                scheduler.add(lane, ListSet(), position)
                lane = Lane.WITHHELD
            elif lane == Lane.AWAITED:
                scheduler.promote(lane, users(*some))
                some &= {*waiting[Lane.LIVE], *waiting[Lane.BULK]}
            else:
                scheduler.add(lane, users(*some), position)
            waiting[lane] = dict.fromkeys(some, position) | waiting[lane]
            scheduler.advance([position])
            scheduler.advance_index([position])
        lane = rng.choice([None, *sorted(scheduler.ready())])
        if lane == Lane.SEARCH:
            if search is None:
                scheduler.start_search()
                search = list(waiting[Lane.WITHHELD])
            scheduler.found(users(*search[:5]))
            if not (search := search[5:] or None):
                scheduler.end_search()
        elif lane:
            for user in scheduler.pop(lane, 4).users:
                for own in waiting.values():
                    own.pop(user, None)
        if closed := scheduler.close_rounds():
            assert all(closed[0][lane] >= mark for lane, mark in done.items())
            done = closed[0]
        for lane, (mark,) in done.items():
            assert mark < min(waiting[lane].values(), default=math.inf)
        assert scheduler.oldest <= min(waiting[Lane.BULK].values(), default=math.inf)
    assert list(done.values()) == [[200]] * len(Lane)
