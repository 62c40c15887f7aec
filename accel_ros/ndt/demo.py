"""`python -m accel_ros.ndt.demo FOLDER` runs the simulated drive."""

from accel_ros.simulation.demo import main

if __name__ == "__main__":
    main()
