"""Made-up data with the usual awkward features. Each function returns the same pandas DataFrame every time."""

import numpy as np
import pandas as pd


def tickets():
    """topic (12 long names), opened, median_hours (to resolve; one topic has none)."""
    topics = [
        *("Password reset", "Invoice is wrong or missing", "Two-factor device lost", "Export to spreadsheet fails"),
        *("Cannot invite a colleague", "Refund request", "Slow dashboard", "Single sign-on configuration"),
        *("Change of billing address", "Mobile app crashes on start", "Data deletion request", "Other"),
    ]
    rng = np.random.default_rng(1)
    hours = rng.lognormal(2.2, 0.8, len(topics)).round(1)
    hours[10] = np.nan
    return pd.DataFrame(
        {"topic": topics, "opened": rng.lognormal(6, 0.9, len(topics)).astype(int), "median_hours": hours}
    )


def shops():
    """shop (5), revenue_eur (millions, in euros), growth (a fraction; some are negative)."""
    rng = np.random.default_rng(2)
    names = ["Harbour", "Old Town", "Station", "Airport", "University"]
    revenue, growth = rng.uniform(8e5, 6e6, 5).round(), rng.normal(0.03, 0.08, 5).round(3)
    return pd.DataFrame({"shop": names, "revenue_eur": revenue, "growth": growth})


def packages():
    """package (30), size_kb (a few are far larger than the rest)."""
    names = [
        f"{a}-{b}"
        for a in ("core", "ui", "chart", "date", "net", "i18n")
        for b in ("base", "utils", "extra", "icons", "data")
    ]
    return pd.DataFrame({"package": names, "size_kb": np.random.default_rng(3).lognormal(3.5, 1.4, 30).round(1)})


def rentals():
    """date (daily, two years), rides (seasonal and weekly cycles; 18 days are missing)."""
    dates, rng = pd.date_range("2023-01-01", "2024-12-31"), np.random.default_rng(4)
    days = np.arange(len(dates))
    rides = 2400 - 1300 * np.cos(2 * np.pi * days / 365) + 1.1 * days - 450 * (dates.dayofweek > 4)
    rides = (rides * rng.normal(1, 0.12, len(dates))).round()
    rides[410:428] = np.nan
    return pd.DataFrame({"date": dates, "rides": rides})


def electricity():
    """year (2005 to 2024), and the terawatt hours from coal, gas, wind, solar, hydro and nuclear."""
    rng, step = np.random.default_rng(5), np.linspace(0, 1, 20)
    trends = {"coal": 140 - 115 * step**1.5, "gas": 70 + 25 * np.sin(3 * step), "wind": 6 + 120 * step**2}
    trends |= {"solar": 1 + 62 * step**3, "hydro": 34 + 0 * step, "nuclear": 62 - 24 * step}
    sources = {name: (trend * rng.normal(1, 0.04, 20)).round(1) for name, trend in trends.items()}
    return pd.DataFrame({"year": range(2005, 2025), **sources})


def latency():
    """time (every ten minutes for two days), p50_ms, p99_ms (with one incident)."""
    times, rng = pd.date_range("2024-05-06", periods=288, freq="10min"), np.random.default_rng(6)
    typical = 42 + 9 * np.sin(np.arange(288) * 2 * np.pi / 144) + rng.normal(0, 2, 288)
    slowest = typical * rng.lognormal(1.4, 0.12, 288)
    slowest[190:199] *= 7
    return pd.DataFrame({"time": times, "p50_ms": typical.round(1), "p99_ms": slowest.round(1)})


def commutes():
    """mode (6, with 7 to 400 answers each), minutes (skewed), district (3)."""
    rng = np.random.default_rng(7)
    modes = {"Car": (400, 28), "Bus or tram": (260, 37), "Bicycle": (150, 19), "On foot": (90, 14)}
    modes |= {"Regional train": (60, 55), "Ferry": (7, 44)}
    rows = [(mode, round(x)) for mode, (count, usual) in modes.items() for x in usual * rng.lognormal(0, 0.4, count)]
    data = pd.DataFrame(rows, columns=["mode", "minutes"])
    return data.assign(district=rng.choice(["Centre", "North", "Coast"], len(data)))


def builds():
    """service (10), cache ("hit" or "miss"), seconds (two clusters, and a few very slow builds)."""
    rng = np.random.default_rng(8)
    services = [
        "accounts",
        "billing",
        "catalogue",
        "checkout",
        "gateway",
        "inventory",
        "notifications",
        "reporting",
        "search",
        "web",
    ]
    which, hit = rng.integers(0, 10, 900), rng.random(900) < 0.65
    seconds = rng.uniform(40, 160, 10)[which] * np.where(hit, 1, 3.5) * rng.lognormal(0, 0.2, 900)
    seconds[:5] *= 9
    return pd.DataFrame(
        {"service": np.array(services)[which], "cache": np.where(hit, "hit", "miss"), "seconds": seconds.round()}
    )
