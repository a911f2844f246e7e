"""``gridnav plan`` and ``gridnav learn``."""

import json
from typing import Any

from train.cli.flags import Flags, new_file, say, take, take_map


def plan(flags: Flags) -> int:
    """Prints a route, and draws it or saves its costs if asked."""
    from agents import Navigator, NoRouteError
    from agents.costs.pictures import PictureCosts

    out, costs_file = flags.pop("out", None), flags.pop("save_costs", None)
    if out is not None:
        from train.drawing.files import picture_format
        from train.drawing.routes import draw_route

        picture_format(out)
    form, ends = take(flags, "json", "waypoints"), take(flags, "start", "goal")
    via = flags.pop("via", ())
    if "yaw" in flags:
        if "world" not in flags or "goal" not in ends:
            raise ValueError("--yaw is the heading at a goal in metres; give --world and --goal")
        ends["goal"].append(flags.pop("yaw"))
    # Without a legend, the map is read as the agent sees it, which may be in colour.
    grid = take_map(flags) if flags.keys() & {"walls", "unknown"} else flags.pop("map")
    navigator = Navigator(grid, **flags)
    if isinstance(navigator.agent, PictureCosts):
        say(
            f"The agent knows this place as {navigator.place}, and remembers the routes there."
            if navigator.place
            else "The agent does not know this place, and takes its costs from the picture alone."
        )
    if costs_file is not None:
        navigator.save_costs(costs_file)
        say(f"Wrote {costs_file}. It has one cost a cell, so keeping left or right is not saved.")
        if not ends and navigator.grid.goal is None:
            return 0
    cells = navigator.locate(**ends)
    try:
        result: Any = navigator.route(**ends, via=via)
    except NoRouteError as error:
        result = error
    if out is not None:
        draw_route(navigator, result, cells, out)
    if isinstance(result, NoRouteError):
        say(f"gridnav: {result}")
        return 1
    print(
        json.dumps(result.to_json()) if "json" in form else _describe(result, "waypoints" in form)
    )
    return 0


def _describe(route: Any, as_waypoints: bool) -> str:
    """A heading, and one point a line."""
    points = route.waypoints if as_waypoints else route.world_path or route.path
    size = f"{route.length:.3f} cells; row col"
    if route.frame is not None:
        size = f"{route.world_length:.3f} m; x y" + " yaw" * as_waypoints
    lines = (" ".join(str(round(number, 6)) for number in point) for point in points)
    return "\n".join([f"# {len(route.path) - 1} moves, {size}", *lines])


def learn(flags: Flags) -> int:
    """Learns costs from a folder, and writes them, their picture and their score."""
    from agents import save_agent
    from agents.costs.folders import PICTURE_NAME, read_folder
    from agents.costs.places import clean
    from agents.navigation.following import fit_and_score
    from train.drawing.routes import draw_places

    out = new_file(flags["out"])
    picture = new_file(
        out.with_name(f"{out.stem}-{PICTURE_NAME}") if out.suffix else out / PICTURE_NAME
    )
    columns = " ".join(flags.get("columns", ())).replace(",", " ").split()
    places, drawn_walls = clean(read_folder(flags["folder"], columns))
    agent, following = fit_and_score(places, drawn_walls, **take(flags, "seed"), progress=True)
    save_agent(agent, out)
    draw_places(agent, places, picture)
    count = sum(len(place.routes) for place in places)
    print(f"{out}: costs from {count} routes on {len(places)} pictures\n{following}")
    say(f"See {picture}. To use them: gridnav plan PICTURE --agent {out} --start ... --goal ...")
    return 0
