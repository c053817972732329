"""Qt style sheets, as format strings. A widget picks its look with the property `kind`."""

SHEET = """
QToolTip {{ color: {text}; background: {surface}; border: 1px solid {border}; padding: 4px; }}
QLabel[kind="muted"] {{ color: {muted}; }}
QFrame[kind="sidebar"] {{ background: {sidebar}; border-right: 1px solid {border}; }}
QFrame[kind="footer"] {{ background: {surface}; border-top: 1px solid {border}; }}
QFrame[kind="card"] {{ background: {surface}; border: 1px solid {border}; border-radius: 10px; }}
QFrame[kind="code"] {{ background: {sunken}; border: 1px solid {border}; border-radius: 7px; }}
QFrame[kind="rule"] {{ background: {border}; }}
QScrollArea {{ border: none; }}

QPushButton {{
    color: {text}; background: {surface}; border: 1px solid {border}; border-radius: 7px;
    padding: 6px 14px; outline: none;
}}
QPushButton:hover, QPushButton:pressed {{ background: {hover}; }}
QPushButton:focus {{ border: 2px solid {accent}; padding: 5px 13px; }}
QPushButton:disabled {{ color: {faint}; }}
QPushButton[kind="primary"] {{ color: {on_accent}; background: {accent}; border-color: {accent}; }}
QPushButton[kind="primary"]:hover {{ background: {accent_hover}; }}
QPushButton[kind="primary"]:focus {{ border-color: {text}; }}
QPushButton[kind="primary"]:disabled {{
    color: {faint}; background: {sunken}; border-color: {border};
}}
QPushButton[kind="quiet"] {{
    color: {muted}; background: transparent; border: 1px solid transparent; padding: 3px 5px;
    text-align: left;
}}
QPushButton[kind="quiet"]:hover {{ color: {text}; }}
QPushButton[kind="quiet"]:focus {{ border-color: {accent}; }}
QPushButton[kind="tile"] {{ border-radius: 10px; }}
QPushButton[kind="tile"]:checked {{ background: {selected}; border-color: {accent}; }}
QPushButton[kind="step"] {{ background: transparent; border-color: transparent; }}
QPushButton[kind="step"]:hover {{ background: {hover}; }}
QPushButton[kind="step"]:checked {{ background: {surface}; border-color: {border}; }}
QPushButton[kind="step"]:focus {{ border-color: {accent}; }}
QPushButton[kind="step"] QLabel:disabled {{ color: {muted}; }}

QLineEdit, QComboBox, QPlainTextEdit {{
    color: {text}; background: {surface}; border: 1px solid {border}; border-radius: 7px;
    padding: 5px 8px; placeholder-text-color: {faint};
}}
QLineEdit:focus, QComboBox:focus, QPlainTextEdit:focus {{ border-color: {accent}; }}
QLineEdit:read-only {{ background: transparent; border-color: transparent; }}
QLineEdit:disabled, QComboBox:disabled {{ color: {muted}; background: {sunken}; }}
QLineEdit[changed="true"] {{ background: {selected}; }}
QLineEdit[invalid="true"] {{ border-color: {bad}; }}
QPlainTextEdit[kind="code"] {{ background: {sunken}; }}
QTextEdit[kind="bare"] {{ color: {text}; background: transparent; border: none; }}
QComboBox {{ combobox-popup: 0; }}
QComboBox::drop-down {{ border: none; width: 26px; }}
QComboBox::down-arrow {{ image: url("{arrow}"); width: 16px; height: 16px; }}
QComboBox QAbstractItemView {{
    background: {surface}; border: 1px solid {border}; outline: none;
    selection-background-color: {accent}; selection-color: {on_accent};
}}

QRadioButton {{ spacing: 9px; }}
QRadioButton::indicator {{
    width: 14px; height: 14px; border: 1px solid {muted}; border-radius: 8px; background: {surface};
}}
QRadioButton::indicator:disabled {{ border-color: {faint}; background: {sunken}; }}
QRadioButton::indicator:checked {{ width: 6px; height: 6px; border: 5px solid {accent}; }}
QRadioButton:focus {{ color: {accent}; text-decoration: underline; }}
QRadioButton:disabled {{ color: {muted}; }}

QTableView {{ background: {surface}; border: none; gridline-color: {border}; }}
QHeaderView, QHeaderView::section, QTableCornerButton::section {{
    color: {muted}; background: {surface}; border: none;
}}
QHeaderView::section {{ padding: 2px 1px; }}

QAbstractScrollArea::corner {{ background: transparent; border: none; }}
QScrollBar {{ background: transparent; border: none; }}
QScrollBar:vertical {{ width: 12px; }}
QScrollBar:horizontal {{ height: 12px; }}
QScrollBar::handle {{ background: {faint}; border-radius: 3px; margin: 3px; }}
QScrollBar::handle:vertical {{ min-height: 32px; }}
QScrollBar::handle:horizontal {{ min-width: 32px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
"""

MARKED = """
QFrame[kind="banner-{mark}"] {{
    background: {fill}; border: 1px solid {edge}; border-radius: 10px;
}}
QLabel[kind="ink-{mark}"] {{ color: {ink}; }}
"""
