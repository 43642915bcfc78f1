"""ROS bags: their containers, the messages in them, and RealSense's use of both."""

from evdata.formats.format import Format

FORMATS: tuple[Format, ...] = (
    Format("ROS 1 bag", rb"#ROSBAG V", "evdata.formats.bags.reading:open_ros1"),
    Format("MCAP", rb"\x89MCAP0\r\n", "evdata.formats.bags.reading:open_mcap"),
    Format(
        "ROS 2 db3",
        rb"SQLite format 3\x00",
        "evdata.formats.bags.reading:open_db3",
        companions="evdata.formats.bags.db3:journals",
    ),
    Format(
        "ROS 2 bag folder",
        None,
        "evdata.formats.bags.reading:open_folder",
        probe="evdata.formats.bags.folder:is_bag_folder",
    ),
)
